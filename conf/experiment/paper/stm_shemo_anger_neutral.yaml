# @package _global_
defaults: [paper/stm_shemo, _self_]

data:
  emotions: [anger, neutral]
