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
      pinned: ${pinned}
    stages:
      choose: {_target_: ser.stages.layers.ChooseLayers, count: "${method.keep}"}
      balance: {_target_: ser.stages.balance.Balance}
use: null
stages: {}
heads: [discriminant]
