# @package _global_
defaults: [stm_shemo, _self_]

data:
  emotions: [anger, neutral]
