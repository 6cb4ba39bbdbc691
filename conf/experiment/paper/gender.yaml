# @package _global_
# Five clips for each emotion and sex. The paper names neither them nor a split: a seeded sample, random folds.
defaults:
  - override /data: berlin
  - override /method: pitch
  - override /protocol: kfold

data:
  target: gender
  sample: {anger: 5, happiness: 5, neutral: 5, sadness: 5}
  sample_per_gender: true
