_target_: ser.heads.voting.FrameVote
voter:
  _target_: ser.heads.nearest.NearestReference
  per_class: 1000
