_target_: ser.data.benchmarks.CrossCorpus
train: [] # corpora, manifests and folders; `data` is tested
label_map: null # as data.label_map, for those
download: ${oc.select:data.download,true}
