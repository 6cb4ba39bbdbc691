# plca on MFCCs: variant 3, for which they are shifted to be positive.
defaults: [plca, _self_]

components:
  spectra: {_target_: ser.features.cepstra.FrameMFCC, coefficients: 12, c0: false}
  shift: 150
