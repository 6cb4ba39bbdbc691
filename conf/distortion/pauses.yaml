_target_: ser.augmentation.Pauses
seconds: [2, 2]
decibels: [35, 35]
seed: 3
