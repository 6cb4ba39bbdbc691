_target_: ser.data.corpora.CREMAD
name: cremad
root: null # SER_DATA/cremad
download: true
