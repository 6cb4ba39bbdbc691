# The same 97 channels over the whole band of speech.
defaults: [stm, _self_]
low: 75
high: 7000
