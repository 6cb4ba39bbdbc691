_target_: ser.heads.softmax.Output
