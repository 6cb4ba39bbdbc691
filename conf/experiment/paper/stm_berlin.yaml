# @package _global_
# The paper names no clips, so these are a seeded sample with its counts.
defaults:
  - override /data: berlin
  - override /method: stm
  - override /protocol: kfold

data:
  sample: {anger: 31, disgust: 25, fear: 29, happiness: 28, sadness: 37}
head:
  gamma_ecoc: {pooled: true, exact_match: true}
  gamma: {exact_match: true}
