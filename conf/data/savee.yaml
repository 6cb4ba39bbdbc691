_target_: ser.data.corpora.SAVEE
root: null # SER_DATA/savee
download: true
