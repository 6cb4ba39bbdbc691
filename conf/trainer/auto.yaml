accelerator: auto # a GPU when there is one
precision: 32-true # or bf16-mixed
gradient_clip_val: null
