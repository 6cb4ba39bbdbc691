# plca with the covariance of the word weights: after PCA, and beside their mean.
defaults: [plca, _self_]

moments:
  reduction: {_target_: ser.stages.projection.PCA, components: 8}
