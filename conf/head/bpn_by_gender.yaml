_target_: ser.heads.by_gender.ByGender
expert: ${head.bpn_vote}
router: ${head.threshold}
