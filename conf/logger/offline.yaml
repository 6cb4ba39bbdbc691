_target_: ser.evaluation.dashboard.Dashboard
mode: offline # needs no account; `wandb sync` uploads the run later
project: ser
entity: null
group: null
tags: null
