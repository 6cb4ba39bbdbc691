# The recommended recipe, the same for every corpus. docs/records.md says how it was chosen.
defaults: [whisper, _self_]

encoder: openai/whisper-large-v3-turbo
revision: null # by default the commit under `pinned`
layers: [12, 14, 16, 18, 20, 22, 24] # of 32; the higher ones score worse, and are never run
keep: 7
