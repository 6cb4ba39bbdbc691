# stm over the whole band of speech: the same 97 channels.
defaults: [stm, _self_]
low: 75
high: 7000
