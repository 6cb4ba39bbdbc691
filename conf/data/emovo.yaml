_target_: ser.data.corpora.EMOVO
root: null # SER_DATA/emovo
download: true
