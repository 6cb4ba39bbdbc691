# `best` and `auditory` as two members, weighted on inner folds: what the auditory features add to an encoder.
defaults: [auditory, best, _self_]

fuse:
  encoder: {use: [encoder], stages: {}, head: "${if_rated:${data.ratings},${head.ridge},${head.discriminant}}"}
  auditory: {use: [cortex, contours], stages: {}, head: "${if_rated:${data.ratings},${head.ridge},${head.discriminant}}"}
heads: [fused]
rating_heads: [output]
