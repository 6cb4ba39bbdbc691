# Every feature goes to the head: no correlation analysis and no projection.
defaults: [hybrid, _self_]

stages:
  select: null
  project: null
