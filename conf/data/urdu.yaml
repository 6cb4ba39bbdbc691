_target_: ser.data.corpora.URDU
name: urdu
root: null # SER_DATA/urdu
download: true
