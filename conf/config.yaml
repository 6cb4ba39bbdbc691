defaults:
  - _self_
  - listed # generated: each file of head/ and distortion/, as head.<name> and distortion.<name>
  - data: demo
  - method: stm_wide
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
  help:
    template: |
      Cross-validate a method on a set of clips, and save the model.

        ser train                                   a demo on synthetic voices
        ser train experiment=berlin_stm             <data>_<method>, for every pair
        ser train experiment=paper/stm_berlin       a paper's own subset and split
        ser train data=folder data.root=clips/      clips/<label>/*.wav
        ser train -m method=stm,hybrid seed=0,1,2   a sweep
        ser train launcher=local seed=0,1,2         its jobs side by side; or launcher=slurm

      Settings, each changed as name=value. A wrong name for data, method, protocol,
      heads or experiment lists the valid ones.

      $CONFIG
