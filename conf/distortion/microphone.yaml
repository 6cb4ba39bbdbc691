_target_: ser.augmentation.Microphone
decibels: 6
seed: 9
