_target_: ser.augmentation.Noise
decibels: [10, 25]
seed: 0
