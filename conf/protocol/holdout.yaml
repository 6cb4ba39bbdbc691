_target_: ser.data.protocols.Holdout
test: 0.2
unused: 0.0
unseen_speakers: true
seed: 0
