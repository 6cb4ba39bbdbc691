_target_: ser.heads.voting.FrameVote
voter:
  _target_: ser.heads.mlp.MLP
  units: 64
  activation: ramp
  learning_rate: 0.001
  momentum: 0.7
  epochs: 10
  batch_size: 512
