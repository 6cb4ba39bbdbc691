# @package _global_
# The paper kept 2,126 clips, which takes a cut near 2.2 s and not its stated 1 s.
defaults: [paper/stm_shemo, _self_]

data:
  min_seconds: 2.2
