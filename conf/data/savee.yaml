_target_: ser.data.corpora.SAVEE
name: savee
root: null # SER_DATA/savee
download: true
