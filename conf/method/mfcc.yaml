# A network classifies each frame's MFCCs, and the frames vote.
cepstra:
  _target_: ser.features.cepstra.FrameMFCC
  frame_ms: 60
  hop_ms: 50
  coefficients: 13
  c0: true
  drop_silence: true

branches:
  mfcc:
    feature: ${method.cepstra}
    stages: {}
use: null
stages: {}
heads: [rbf_vote, bpn_vote]
