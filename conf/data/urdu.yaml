_target_: ser.data.corpora.URDU
root: null # SER_DATA/urdu
download: true
