_target_: ser.heads.mlp.MLP
units: 40
activation: tanh
learning_rate: 0.01
momentum: 0.1
epochs: 50
batch_size: 32
