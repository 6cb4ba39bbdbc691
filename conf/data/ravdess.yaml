_target_: ser.data.corpora.RAVDESS
name: ravdess
root: null # SER_DATA/ravdess
download: true
