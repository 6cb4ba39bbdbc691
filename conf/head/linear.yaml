_target_: ser.heads.linear.Linear
penalty: null  # chosen by leaving out each training clip
standardise: true
balanced: true
