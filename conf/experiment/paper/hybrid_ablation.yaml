# @package _global_
# Each family alone against all three, with and without correlation analysis and Fisher's discriminant.
defaults: [paper/hybrid, _self_]

hydra:
  sweeper:
    params:
      method: hybrid,hybrid_unselected
      method.use: "[prosodic],[spectral],[wavelet],[prosodic,spectral,wavelet]"
