# stm with trained filters: the cochlear and Gabor filters learn together with the CNN.
low: 100 # Hz
high: 1600
channels: 97
epochs: 30
batch_size: 32
filter_learning_rate: 0.02

branches:
  modulation:
    feature:
      _target_: ser.features.waveform.Waveform
    stages:
      learned:
        _target_: ser.stages.learned.LearnedFrontEnd
        front_end:
          _target_: ser.features.SpectroTemporalModulation
          low: ${method.low}
          high: ${method.high}
          channels: ${method.channels}
          trainable: true
        learning_rate: ${method.filter_learning_rate}
        gradient_step: 4 # the filters learn from every fourth clip of a batch, the CNN from all
        network:
          _target_: ser.stages.cnn.CNN
          filters: 32
          hidden: 128
          outputs: 50
          dropout: 0.3
          epochs: ${method.epochs}
          batch_size: ${method.batch_size}
          learning_rate: 3e-3
          weight_decay: 1e-2
  entropies:
    feature:
      _target_: ser.features.Entropies
use: null
stages: {}
heads: [gamma_ecoc, gamma, tree_ecoc, bayes_ecoc, softmax]
rating_heads: [ridge, output]
