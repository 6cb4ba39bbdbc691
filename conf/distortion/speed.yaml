_target_: ser.augmentation.Speed
factors: [0.9, 1.1]
seed: 1
