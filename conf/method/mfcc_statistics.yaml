# Statistics of MFCCs and their steps, and an SVM: the baseline that PLCA is compared with.
branches:
  mfcc:
    feature: {_target_: ser.features.cepstra.MFCCStatistics, coefficients: 13, deltas: true}
    stages: {}
use: null
stages:
  scale: {_target_: ser.stages.scaling.Standardise}
heads: [svm]
