_target_: ser.data.corpora.Berlin
name: berlin
root: null # SER_DATA/berlin
download: true
