# The mean of the word weights, and their covariance after PCA.
defaults: [plca, _self_]

moments:
  reduction: {_target_: ser.stages.projection.PCA, components: 8}
