_target_: ser.heads.discriminant.Discriminant
penalty: 0.5
