_target_: ser.data.corpora.RAVDESS
root: null # SER_DATA/ravdess
download: true
