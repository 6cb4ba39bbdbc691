# For W&B's own sweeps, not for Hydra: `wandb sweep conf/wandb_sweep.yaml`, then `wandb agent <id>`.
program: train.py
project: ser
method: grid
metric:
  name: uar
  goal: maximize
parameters: # any setting of train.py
  data:
    value: berlin
  method:
    values: [stm, stm_wide, hybrid]
  seed:
    values: [0, 1, 2]
command:
  - ${env}
  - ${interpreter}
  - ${program}
  - logger=online
  - overwrite=true # a job that found its results on the disk would report none
  - ${args_no_hyphens}
