_target_: ser.data.manifest.Manifest
name: manifest
path: null # an .xlsx, CSV or TSV file
root: null # where relative paths start; by default, the file's folder
pattern: null # a regular expression whose groups give the columns that the file lacks
columns: null # such as {path: file, label: emotion}
