_target_: ser.data.folder.Folder
name: folder
root: null # holds one folder for each label, unless pattern gives the label
pattern: null # a regular expression with groups named label, speaker, gender or group
speaker_pattern: null # a regular expression with brackets around the speaker
