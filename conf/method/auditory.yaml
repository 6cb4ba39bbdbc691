# The best model that needs no download: ripple filters on the auditory spectrogram, and prosodic contours.
silence_db: 40
branches:
  cortex:
    feature:
      _target_: ser.features.speech.Trimmed
      silence_db: ${method.silence_db}
      feature:
        _target_: ser.features.cortex.CorticalModulation
        rates: [2, 4, 8, 16, 32]
        scales: [0.25, 0.5, 1, 2, 4]
        bands: 12
    stages:
      balance: {_target_: ser.stages.balance.Balance, weights: [4, 1.5, 0.75, 0.75]}
  contours:
    feature:
      _target_: ser.features.speech.Trimmed
      silence_db: ${method.silence_db}
      feature: {_target_: ser.features.contours.Contours}
    stages:
      balance: {_target_: ser.stages.balance.Balance, weights: [3]}
use: null
stages: {}
heads: [discriminant]
