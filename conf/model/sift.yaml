defaults:
  - linear
  - _self_

name: sift
