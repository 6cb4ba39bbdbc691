_target_: ser.reports.dashboard.Dashboard
mode: offline # needs no account; `wandb sync` uploads the run later
project: ser
entity: null
group: null
tags: null
model: false # log model.safetensors as an artifact
audio: false # log the audio of the most confident mistakes
timeout: 30 # seconds to wait for W&B, at a run's start and at its end
