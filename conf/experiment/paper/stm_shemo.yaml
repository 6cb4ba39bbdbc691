# @package _global_
defaults:
  - override /data: shemo
  - override /method: stm
  - override /protocol: kfold

data:
  min_seconds: 1.0 # as the paper says; stm_shemo_2126 has the cut that its count needs
head:
  gamma_ecoc: {pooled: true, exact_match: true}
  gamma: {exact_match: true}
