_target_: ser.heads.svm.SVMTree
neutral: neutral
c: 1.0
gamma: 1.0
min_leaf: 1
balanced: true
