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

heads: ${method.heads} # the first is primary
augment: ${oc.select:method.augment,[]} # distortions that each add a copy of the training clips
test_distortion: null
robustness: false # also score the test clips under common distortions, for the report
tune: ${oc.select:method.tune,null} # such as {head.svm.c: [1, 10]}
inner_folds: 4 # for tuning and fusion
seed: 0 # the models'; the split has protocol.seed
output_dir: null # runs/<data>_<method>_<id>
overwrite: false

# For every source. The file in data/ adds where its clips are.
data:
  label_map: null
  emotions: null
  min_seconds: null
  max_seconds: null
  sample: null
  sample_per_gender: false
  sample_seed: 0
  target: label
  on_bad: stop

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${sweep_folder:${output_dir}}
    subdir: .
