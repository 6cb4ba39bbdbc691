# hybrid with principal components: the paper's comparison with Fisher's discriminant.
defaults: [hybrid, _self_]

stages:
  project: {_target_: ser.stages.projection.PCA, variance: 0.95}
