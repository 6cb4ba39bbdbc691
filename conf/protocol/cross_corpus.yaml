_target_: ser.data.benchmarks.CrossCorpus
train: [] # corpora in SER_DATA; `data` is the test corpus
download: ${oc.select:data.download,true}
