# @package _global_
# The three representations. A test set has only 48 clips, so the split is repeated.
defaults: [paper/vq_subset, _self_]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      method: vq_baseline,vq_frames,vq
      protocol.seed: range(5)
