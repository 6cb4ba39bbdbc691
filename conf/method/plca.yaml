# A bag of spectral words: the mean weights of the emotions' words in a clip's PLCA components.
components:
  _target_: ser.features.plca.Components
  spectra: {_target_: ser.features.spectra.FrameSpectrum, frame_ms: 32, hop_ms: 16}
  components: 10
  iterations: 30
  shift: 0
  seed: 0
words: {_target_: ser.stages.dictionaries.WordWeights, words: 10, iterations: 50}
moments: {_target_: ser.stages.summaries.Moments, reduction: null}

branches:
  components:
    feature: ${method.components}
    stages:
      words: ${method.words}
      moments: ${method.moments}
use: null
stages: {}
heads: [svm]
