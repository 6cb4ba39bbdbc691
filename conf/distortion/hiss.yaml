_target_: ser.augmentation.Noise
decibels: [20, 20]
colours: [0, 0] # white
seed: 4
