_target_: ser.data.corpora.ShEMO
root: null # SER_DATA/shemo
download: true
