# One training on waveforms, shared by a process for each GPU. With accelerator=cpu, by CPU processes.
defaults: [auto, _self_]
devices: 2
