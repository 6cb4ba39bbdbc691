# Prosodic, spectral and wavelet features: correlation analysis, Fisher's discriminant, an SVM, then a tree.
branches:
  prosodic:
    feature: {_target_: ser.features.prosody.Prosodic}
    stages: {}
  spectral:
    feature: {_target_: ser.features.spectral.Spectral}
    stages: {}
  wavelet:
    feature: {_target_: ser.features.wavelet.Wavelet}
    stages: {}
use: null
stages:
  scale: {_target_: ser.stages.scaling.Standardise}
  select:
    _target_: ser.stages.selection.CorrelationSelection
    distance: 1.0
    partial: 0.7
    spearman: 0.9
  project: {_target_: ser.stages.projection.Fisher}
heads: [svm_tree, svm]
