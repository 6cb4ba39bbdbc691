# vq with a codebook for each emotion. Every clip is encoded with all of them.
defaults: [vq, _self_]

quantise: {per_class: true}
