defaults:
  - _self_
  - data: null  # By default, the data that the model was trained on.
  - scales: mser
  - experiment: null

checkpoint: null  # A file, or pretrained. By default it is the newest model trained here.
detections: null  # Another tool's output, to score instead of a model.
threshold: null  # By default, the model's own.
device: auto
backend: auto
stride: 1

hydra:
  run:
    dir: outputs/evaluate/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: outputs/evaluate/${now:%Y-%m-%d_%H-%M-%S_%f}
  job:
    chdir: false
