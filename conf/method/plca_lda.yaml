# plca with PCA and then LDA on the clip's vector: variant 1.
defaults: [plca, _self_]

stages:
  pca: {_target_: ser.stages.projection.PCA, variance: 0.99}
  lda: {_target_: ser.stages.projection.Fisher}
