_target_: ser.data.several.Several
name: several
sources: [] # corpora, manifests and folders, such as [cremad, ours.csv, more_clips/]
download: true
