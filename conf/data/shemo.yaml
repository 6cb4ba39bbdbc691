_target_: ser.data.corpora.ShEMO
name: shemo
root: null # SER_DATA/shemo
download: true
