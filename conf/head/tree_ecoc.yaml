_target_: ser.heads.ecoc.TreeECOC
