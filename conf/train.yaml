defaults:
  - _self_
  - data: synthetic
  - model: linear
  - experiment: null

vocab: 200  # Entries in the dictionary. A model may set its own default.
seed: 0
device: auto
validation_share: 0.15  # Of the training images; settings and thresholds are chosen on these.
stages: []  # Changes to model.*, one set for each run in a chain where each goes on from the last.
init: null  # A word model to fine-tune: pretrained, or a file.
checkpoint: null  # Where the model goes. By default it is a new file in the run's folder.
overwrite: false  # Let checkpoint= replace a file that is not a model.

hydra:
  run:
    dir: outputs/train/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: outputs/train/${now:%Y-%m-%d_%H-%M-%S_%f}
  job:
    chdir: false
