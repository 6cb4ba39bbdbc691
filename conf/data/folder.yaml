_target_: ser.data.folder.Folder
name: folder
root: null # holds one folder for each label
speaker_pattern: null # a regular expression with brackets around the speaker
