# @package _global_
model:
  literal: true
  mining_rounds: 0
