# vq_frames without quantisation: the tracks as they are, resampled to a fixed length.
defaults: [vq_frames, _self_]

quantise: null
