_target_: ser.augmentation.Voice
pitches: [0.75, 1.33]
formants: [0.87, 1.15]
seed: 8
