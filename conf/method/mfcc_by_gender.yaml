# mfcc with one network for each gender. Gender is predicted from the clip's mean pitch.
defaults: [mfcc, _self_]

branches:
  mfcc:
    feature: ${method.cepstra_and_pitch}
cepstra_and_pitch:
  _target_: ser.features.tagged.TaggedFrames
  frames: ${method.cepstra}
  tag: {_target_: ser.features.pitch.MeanPitch}
heads: [rbf_by_gender, bpn_by_gender]
