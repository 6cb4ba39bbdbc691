# Gender from mean pitch. Run it with data.target=gender.
branches:
  pitch:
    feature: {_target_: ser.features.pitch.MeanPitch, frame_ms: 60, hop_ms: 50, clipping: 0.3}
    stages: {}
use: null
stages: {}
heads: [threshold, svm]
