# Mostly a room's echo, and at times a narrow band.
_target_: ser.augmentation.Mixed
steps:
  - {_target_: ser.augmentation.Reverberation, seconds: [0.25, 0.9], decibels: [-12, 4]}
  - {_target_: ser.augmentation.Background, decibels: [15, 35]}
  - {_target_: ser.augmentation.NarrowBand, rates: [6000, 12000]}
chances: [0.9, 0.3, 0.3]
seed: 6
