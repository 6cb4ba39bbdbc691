_target_: ser.data.manifest.Manifest
name: manifest
path: null # a CSV or TSV file
columns: null # such as {path: file, label: emotion}
