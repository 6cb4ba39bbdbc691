# The best model that needs no download: ripple filters on the auditory spectrogram, and prosodic contours.
silence_db: 40
detect: true # cut each clip to its detected speech
augment: [noisy, distant]
branches:
  cortex:
    feature:
      _target_: ser.features.speech.Trimmed
      silence_db: ${method.silence_db}
      detect: ${method.detect}
      feature:
        _target_: ser.features.cortex.CorticalModulation
        low: 75 # Hz
        high: 7000
        channels: 97
        q: 8
        gain: 10
        rates: [2, 4, 8, 16, 32] # Hz
        scales: [0.25, 0.5, 1, 2, 4] # cycles an octave
        bands: 12
    stages:
      balance: {_target_: ser.stages.balance.Balance, weights: [4, 1.5, 0.75, 0.75]} # energy, burstiness, time course
  contours:
    feature:
      _target_: ser.features.speech.Trimmed
      silence_db: ${method.silence_db}
      detect: ${method.detect}
      feature:
        _target_: ser.features.contours.Contours
        floor_hz: 60
        ceiling_hz: 600
        context_ms: 100
        coefficients: 3
        rates: [1, 2, 4, 8, 16, 32]
        trends: 6
    stages:
      balance: {_target_: ser.stages.balance.Balance, weights: [3]}
use: null
stages: {}
heads: [discriminant]
standardise: false # for ridge, which would undo the weights
