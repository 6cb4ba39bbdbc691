_target_: ser.heads.threshold.Threshold
