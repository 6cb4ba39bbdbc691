# The paper's comparison: principal components in place of Fisher's discriminant.
defaults: [hybrid, _self_]

stages:
  project: {_target_: ser.stages.projection.PCA, variance: 0.95}
