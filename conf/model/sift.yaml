defaults:
  - linear
  - _self_

name: sift
mining_rounds: 3
