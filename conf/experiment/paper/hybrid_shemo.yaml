# @package _global_
# Stands in for the MFCC, formant and prosodic baseline of stm_shemo_anger_neutral, on its clips and folds.
defaults:
  - override /data: shemo
  - override /method: hybrid
  - override /protocol: kfold

data:
  min_seconds: 1.0
  emotions: [anger, neutral]
