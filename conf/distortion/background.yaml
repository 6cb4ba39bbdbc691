_target_: ser.augmentation.Background
decibels: [10, 10]
seed: 5
