# @package _global_
defaults:
  - override /data: mixture
  - override /model: words

# With init=, these keep their values: the defaults for fine-tuning would spoil a further stage.
model:
  fonts: ${data.root}/fonts
  batch_size: 32
  learning_rate: 0.004
  synthetic_share: 0.42
  turned_share: 0.3
  keep: last
  workers: 1

stages:
  - {steps: 6000, cool_share: 0}
  - {steps: 8500, cool_share: 0.8, mined_share: 0.35}
  - {steps: 12000, cool_share: 0, mined_share: 0.3}
  - {steps: 10500, cool_share: 0.8, mined_share: 0.35, turned_share: 0.2}
  - {steps: 12000, learning_rate: 0.003, cool_share: 0.9, mined_share: 0.3, turned_share: 0.25, start_share: 0.5}
  # The network sees 354 pixels, which the default crops are too small to fill.
  - {steps: 4000, learning_rate: 0.0015, cool_share: 0.9, mined_share: 0.3, turned_share: 0.25, start_share: 0.5, batch_size: 16, crop: [320, 256]}
  - {steps: 3000, learning_rate: 0.0015, cool_share: 0.9, mined_share: 0.3, turned_share: 0.25, start_share: 0.5, batch_size: 16, crop: [320, 256]}
