_target_: ser.heads.rbfn.RBFN
units: 40
spread: 2.1
candidates: 3000
