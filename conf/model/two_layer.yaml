# @package _global_
defaults:
  - /model/linear@model
  - _self_

vocab: 96
model:
  name: two_layer
