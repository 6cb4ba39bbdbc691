_target_: ser.heads.gamma.GammaECOC
levels: 10
exact_match: false
pooled: false
