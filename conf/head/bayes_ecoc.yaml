_target_: ser.heads.ecoc.BayesECOC
