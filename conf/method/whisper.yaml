# A frozen speech encoder, pooled in each layer. Inner folds choose the layers.
encoder: openai/whisper-small # a name on huggingface.co or a folder: Whisper, wav2vec 2.0, HuBERT or WavLM
revision: null # by default the commit under `pinned`, or else the newest
layers: null # those to choose from, counted from 1; null is all
keep: 6
precision: auto # int8 on an x86 CPU, bfloat16 on a GPU that has it, else float32
detect: true # cut each clip to its detected speech
augment: [noisy, distant]

branches:
  encoder:
    feature:
      _target_: ser.features.encoder.PretrainedEncoder
      encoder: ${method.encoder}
      revision: ${method.revision}
      layers: ${method.layers}
      precision: ${method.precision}
      detect: ${method.detect}
      pinned:
        openai/whisper-tiny: 169d4a4341b33bc18d8881c4b69c2e104e1cc0af
        openai/whisper-base: e37978b90ca9030d5170a5c07aadb050351a65bb
        openai/whisper-small: 973afd24965f72e36ca33b3055d56a652f456b4d
        openai/whisper-large-v3-turbo: 41f01f3fe87f28c78e2fbf8b568835947dd65ed9
    stages:
      choose: {_target_: ser.stages.layers.ChooseLayers, count: "${method.keep}"}
      balance: {_target_: ser.stages.balance.Balance}
use: null
stages: {}
heads: [discriminant]
