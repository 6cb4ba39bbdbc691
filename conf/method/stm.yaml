# The main paper's modulation energies, CNN and gamma classifiers.
low: 100 # Hz
high: 1600
epochs: 30

branches:
  modulation:
    feature:
      _target_: ser.features.SpectroTemporalModulation
      low: ${method.low}
      high: ${method.high}
    stages:
      log:
        _target_: ser.stages.scaling.Log
        floor: 1e-12 # below all but a thousandth of real cells
      scale:
        _target_: ser.stages.scaling.Standardise
      cnn:
        _target_: ser.stages.cnn.CNN
        filters: 32
        hidden: 128
        outputs: 50
        dropout: 0.3
        epochs: ${method.epochs}
        batch_size: 32
        learning_rate: 3e-3
        weight_decay: 1e-2
  entropies:
    feature:
      _target_: ser.features.Entropies
use: null
stages: {}
heads: [gamma_ecoc, gamma, tree_ecoc, bayes_ecoc, softmax]
rating_heads: [ridge, output]
