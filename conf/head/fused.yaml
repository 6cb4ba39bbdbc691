# The weighted scores of a method that has `fuse`.
_target_: ser.heads.softmax.Softmax
