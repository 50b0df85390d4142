# @package _global_
defaults:
  - override /data: mixture
  - override /model: words

model:
  steps: 48000
  fonts: ${data.root}/fonts
