# @package _global_
# The VQ paper's clips and its 60/20/20 split. Nothing is tuned, so the validation fifth stays unused.
defaults:
  - override /data: berlin
  - override /method: vq
  - override /protocol: holdout

data:
  sample: {anger: 60, fear: 60, happiness: 60, sadness: 60}
protocol:
  test: 0.2
  unused: 0.2
  unseen_speakers: false
