# @package _global_
# Five clips for each emotion and sex. The paper names no split, and reports on its training clips.
defaults:
  - override /data: berlin
  - override /method: mfcc
  - override /protocol: kfold

data:
  sample: {anger: 5, happiness: 5, neutral: 5, sadness: 5}
  sample_per_gender: true
# These few clips need more epochs for as many steps as all of Berlin gives.
head:
  rbf_vote: {voter: {epochs: 50}}
  bpn_vote: {voter: {epochs: 100}}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      method: mfcc_by_gender,mfcc,mfcc_nearest
