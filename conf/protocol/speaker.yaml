_target_: ser.data.protocols.BySpeaker
folds: 10 # at most: with fewer speakers, one each
seed: 0
