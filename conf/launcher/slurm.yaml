# @package _global_
# A Slurm array with a job for each run. hydra.launcher has more settings, such as qos and constraint.
defaults:
  - override /hydra/launcher: submitit_slurm

launcher:
  name: slurm
  partition: null # the cluster's default
  account: null
  gpus: null # on each node: trainer.devices, if the partition has GPUs and the accelerator is not cpu
  cpus: null # on each node: four for each device, or as many as a node has
  memory_gb: null # the cluster's default
  minutes: null # 60, or the partition's limit; a job that needs more is requeued, and goes on
  workers: 256 # the most jobs at once

hydra:
  mode: MULTIRUN
  launcher:
    name: ser
    partition: ${launcher.partition}
    account: ${launcher.account}
    nodes: ${trainer.num_nodes}
    gres: ${slurm:gres}
    cpus_per_task: ${slurm:cpus}
    additional_parameters: # in Slurm 22.05 to 23.02, srun does not inherit the job's cores
      export: ALL,SRUN_CPUS_PER_TASK=${slurm:cpus}
    mem_gb: ${launcher.memory_gb}
    timeout_min: ${slurm:minutes}
    array_parallelism: ${launcher.workers}
    max_num_timeout: 100
    stderr_to_stdout: true
