_target_: ser.data.corpora.Berlin
root: null # SER_DATA/berlin
download: true
