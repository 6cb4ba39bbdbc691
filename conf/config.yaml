defaults:
  - _self_
  - listed # generated: each file of head/ and distortion/, as head.<name> and distortion.<name>
  - data: demo
  - method: ${default_method:${data}} # auditory; for the demo, stm_wide
  - protocol: speaker
  - trainer: auto
  - logger: offline
  - launcher: serial
  - experiment: null # also generated: <data>_<method>, for every pair
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

# The first is primary. For data.ratings they are the method's rating_heads, or ridge.
heads: ${if_rated:${data.ratings},${oc.select:method.rating_heads,[ridge]},${method.heads}}
augment: ${oc.select:method.augment,[]} # distortions that each add a copy of the training clips
test_distortion: null
robustness: false # also score the test clips under common distortions, for the report
breakdown: [] # columns of the data, by which the report breaks the score down
tune: ${oc.select:method.tune,null} # such as {head.svm.c: [1, 10]}
inner_folds: 4 # for tuning and fusion, where the data have no dev split
seed: 0 # the models'; the split has protocol.seed
output_dir: null # runs/<data>_<method>_<id>
overwrite: false

# The commits that these encoders are taken at, unless method.revision says otherwise.
pinned:
  openai/whisper-tiny: 169d4a4341b33bc18d8881c4b69c2e104e1cc0af
  openai/whisper-base: e37978b90ca9030d5170a5c07aadb050351a65bb
  openai/whisper-small: 973afd24965f72e36ca33b3055d56a652f456b4d
  openai/whisper-large-v3-turbo: 41f01f3fe87f28c78e2fbf8b568835947dd65ed9

# For every source. The file in data/ adds where its clips are.
data:
  label_map: null
  emotions: null
  min_seconds: null
  max_seconds: null
  sample: null
  sample_per_gender: false
  sample_seed: 0
  ratings: null # numeric columns to predict, such as [arousal, valence]
  votes: null # each label's column of counts or shares, such as {anger: A, neutral: N}
  soft_labels: true # with votes, train on their shares; false trains on the labels
  target: label # or gender; with votes, or majority
  on_bad: stop

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${sweep_folder:${output_dir}}
    subdir: .
