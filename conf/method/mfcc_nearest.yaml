# The paper's baseline: each short frame votes for the emotion of its nearest reference frame.
defaults: [mfcc, _self_]

cepstra: {frame_ms: 16, hop_ms: 16}
heads: [nearest_vote]
