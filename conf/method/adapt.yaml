# For few labels: a ready model's scores, trusted less as your clips grow, plus a head on its features.
start: ready # or ready-small, or a model of your own
trust: 2 # the start's weight, times the root of the clips a label
head: ${head.discriminant}
augment: [noisy, distant]
heads: [adapted]
