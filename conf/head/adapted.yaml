# The summed scores of a method that has `start`.
_target_: ser.heads.softmax.Softmax
