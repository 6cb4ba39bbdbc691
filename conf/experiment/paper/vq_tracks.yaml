# @package _global_
# Every combination of two or more tracks. Add method=vq_frames or vq_baseline for the other representations.
defaults: [paper/vq_subset, _self_]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      method.use: >-
        [energy,zero_crossings], [energy,autocorrelation], [energy,pitch],
        [zero_crossings,autocorrelation], [zero_crossings,pitch], [autocorrelation,pitch],
        [energy,zero_crossings,autocorrelation], [energy,zero_crossings,pitch],
        [energy,autocorrelation,pitch], [zero_crossings,autocorrelation,pitch],
        [energy,zero_crossings,autocorrelation,pitch]
      protocol.seed: range(5)
