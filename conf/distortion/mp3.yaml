_target_: ser.augmentation.MP3
kilobits: 16
