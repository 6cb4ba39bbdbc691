# Frames vote by their nearest reference frame: the mfcc paper's baseline, on short frames.
defaults: [mfcc, _self_]

cepstra: {frame_ms: 16, hop_ms: 16}
heads: [nearest_vote]
