# A pretrained encoder, trained with its pooling and output layer.
encoder: openai/whisper-small # a name on huggingface.co or a folder: Whisper, wav2vec 2.0, HuBERT or WavLM
revision: null # by default the commit under `pinned`, or else the newest
layers: null # those to pool, counted from 1; null is all
lora: null # a rank, such as 16; null trains the whole encoder
epochs: 4
batch_size: 16
learning_rate: null # the encoder's: 0.025 over its width, or 3e-4 with lora
head_learning_rate: 2e-4
detect: true # cut each clip to its detected speech
augment: [speed] # each epoch takes a clip as it is or under one of these, drawn anew

branches:
  encoder:
    feature: {_target_: ser.features.waveform.Waveform, detect: "${method.detect}"}
    stages:
      tuned:
        _target_: ser.stages.finetuning.FineTuned
        encoder:
          _target_: ser.features.encoder.PretrainedEncoder
          encoder: ${method.encoder}
          revision: ${method.revision}
          layers: ${method.layers}
          precision: float32
          pinned: ${pinned}
        probe: ${if_rated:${data.ratings},${head.ridge},${head.discriminant}} # what the output layer starts as
        lora: ${method.lora}
        epochs: ${method.epochs}
        batch_size: ${method.batch_size}
        learning_rate: ${method.learning_rate}
        head_learning_rate: ${method.head_learning_rate}
        weight_decay: 0.01
        dropout: 0.2
        label_smoothing: 0.1
        crop_seconds: 12
use: null
stages: {}
heads: [softmax]
rating_heads: [output]
