# stm_learned on a constant-Q transform: nnAudio's, in place of the cochlea.
defaults: [stm_learned, _self_]
branches:
  modulation:
    stages:
      learned:
        front_end:
          _target_: ser.features.constant_q.ConstantQModulation
