# The baseline that PLCA is compared with: statistics of MFCCs and their steps, and an SVM.
branches:
  mfcc:
    feature: {_target_: ser.features.cepstra.MFCCStatistics, coefficients: 13, deltas: true}
    stages: {}
use: null
stages:
  scale: {_target_: ser.stages.scaling.Standardise}
heads: [svm]
