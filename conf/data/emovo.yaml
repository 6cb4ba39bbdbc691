_target_: ser.data.corpora.EMOVO
name: emovo
root: null # SER_DATA/emovo
download: true
