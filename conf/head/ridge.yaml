_target_: ser.heads.ridge.Ridge
penalty: null # chosen on inner folds
standardise: ${oc.select:method.standardise,true}
match_spread: true # which concordance rewards; false gives the least squared error
