# @package _global_
# Several jobs at once on this machine. Each claims a free GPU, or takes its share of the cores.
defaults:
  - override /hydra/launcher: joblib

launcher:
  name: local
  workers: null # one for each GPU; without GPUs, one for every four cores, and at least two

hydra:
  mode: MULTIRUN
  job:
    env_set:
      TTY_COMPATIBLE: "0" # the jobs' progress bars would overwrite each other
  launcher:
    n_jobs: ${workers:${launcher.workers},${trainer.accelerator}}
    batch_size: 1
