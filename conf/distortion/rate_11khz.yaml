_target_: ser.augmentation.NarrowBand
rates: [11000, 11000]
