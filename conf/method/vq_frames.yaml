# vq with one quantised value for each frame and track: plain VQ, resampled to a fixed length.
defaults: [vq, _self_]

summary: {_target_: ser.stages.summaries.Resample, points: 50}
pitch_summary: ${method.summary}
