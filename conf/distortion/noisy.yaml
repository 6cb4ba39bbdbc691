# Mostly loud noise, and at times a narrow band.
_target_: ser.augmentation.Mixed
steps:
  - {_target_: ser.augmentation.Reverberation, seconds: [0.25, 0.9], decibels: [0, 12]}
  - {_target_: ser.augmentation.Background, decibels: [3, 25]}
  - {_target_: ser.augmentation.NarrowBand, rates: [6000, 12000]}
chances: [0.1, 0.85, 0.4]
seed: 7
