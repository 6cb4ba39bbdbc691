_target_: ser.heads.softmax.Softmax
