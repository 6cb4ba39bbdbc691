_target_: ser.heads.svm.SVM
kernel: rbf
c: 1.0
gamma: 1.0
balanced: true
