_target_: ser.heads.by_gender.ByGender
expert: ${head.rbf_vote}
router: ${head.threshold}
