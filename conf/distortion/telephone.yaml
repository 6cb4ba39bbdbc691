_target_: ser.augmentation.Telephone
