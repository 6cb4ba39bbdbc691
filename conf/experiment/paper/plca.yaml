# @package _global_
# All of Berlin, against MFCC statistics. The source names no split.
defaults:
  - override /data: berlin
  - override /method: plca
  - override /protocol: kfold

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      method: plca,plca_covariance,plca_lda,plca_word_lda,plca_mfcc,mfcc_statistics
