_target_: ser.data.emobox.EmoBoxCorpus
name: ${oc.select:data.corpus,emobox}
corpus: null # as EmoBox calls it, such as iemocap
root: null # holds its audio; by default SER_DATA/<corpus>
lists: ${oc.select:protocol.root,null} # holds <corpus>/fold_1; by default SER_DATA/emobox
on_bad: skip # its lists name a few clips that are broken or over the limit of length
