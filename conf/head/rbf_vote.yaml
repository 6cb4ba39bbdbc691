_target_: ser.heads.voting.FrameVote
voter:
  _target_: ser.heads.rbfn.ClusteredRBF
  units: 64
  spread: 1.0
  learning_rate: 0.001
  epochs: 5
  batch_size: 512
