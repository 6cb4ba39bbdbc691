_target_: ser.augmentation.NarrowBand
rates: [8000, 8000]
