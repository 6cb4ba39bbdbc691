_target_: ser.augmentation.Reverberation
seconds: [0.2, 0.7]
decibels: [0, 12]
seed: 2
