_target_: ser.data.benchmarks.EmoBox
root: null # holds <corpus>/fold_1; by default SER_DATA/emobox
corpus: ${data.name}
