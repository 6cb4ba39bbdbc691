accelerator: auto # a GPU when there is one
precision: 32-true # or bf16-mixed
gradient_clip_val: null
accumulate_grad_batches: 1
callbacks: {} # Lightning's or your own, by name: {stop: {_target_: pytorch_lightning.callbacks.EarlyStopping, monitor: loss}}
workers: null # processes that read waveforms ahead: one for every second core
checkpoint_seconds: 30 # a training that lasts longer saves its state after an epoch, at most this often
devices: 1 # on each node; see trainer=ddp
num_nodes: 1
