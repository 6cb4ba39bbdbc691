_target_: ser.data.protocols.KFold
folds: 10
seed: 0
