# Vector quantisation of prosodic tracks: the modified VQ, with statistics of them and their first differences.
frame_ms: 30
hop_ms: 20
quantise:
  _target_: ser.stages.codebooks.Quantise
  words: 16
  split: 0.02
  shrink: 0.75
  iterations: 20
  threshold: 0.002
  per_class: false
summary: {_target_: ser.stages.summaries.TrackStatistics}
pitch_summary: {_target_: ser.stages.summaries.TrackStatistics, skip_zeros: true}

branches:
  energy:
    feature:
      _target_: ser.features.tracks.EnergyTrack
      frame_ms: ${method.frame_ms}
      hop_ms: ${method.hop_ms}
    stages:
      quantise: ${method.quantise}
      summary: ${method.summary}
  zero_crossings:
    feature:
      _target_: ser.features.tracks.ZeroCrossingTrack
      frame_ms: ${method.frame_ms}
      hop_ms: ${method.hop_ms}
    stages:
      quantise: ${method.quantise}
      summary: ${method.summary}
  autocorrelation:
    feature:
      _target_: ser.features.tracks.AutocorrelationTrack
      frame_ms: ${method.frame_ms}
      hop_ms: ${method.hop_ms}
    stages:
      quantise: ${method.quantise}
      summary: ${method.summary}
  pitch:
    feature:
      _target_: ser.features.tracks.PitchTrack
      frame_ms: ${method.frame_ms}
      hop_ms: ${method.hop_ms}
    stages:
      summary: ${method.pitch_summary}
use: null
stages: {}
heads: [rbfn, mlp]
