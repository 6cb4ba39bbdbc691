# hybrid with all its features: no correlation analysis and no projection.
defaults: [hybrid, _self_]

stages:
  select: null
  project: null
