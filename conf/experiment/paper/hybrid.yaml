# @package _global_
# The paper names no split. Random folds share speakers.
defaults:
  - override /method: hybrid
  - override /protocol: kfold

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data: ravdess,savee,emovo,urdu
      method: hybrid,hybrid_pca
