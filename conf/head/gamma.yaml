_target_: ser.heads.gamma.Gamma
levels: 10
exact_match: false
