# plca with PCA and then LDA on the words: variant 2. A clip's components are projected, not weighed.
defaults: [plca, _self_]

words:
  _target_: ser.stages.dictionaries.WordSpace
  reduction: {_target_: ser.stages.projection.PCA, variance: 0.99}
  discriminant: {_target_: ser.stages.projection.Fisher}
