# The leaderboard's model: two routed layers, small enough to train every routing in minutes.
defaults:
  - sequential
  - _self_

layers:
  - {kind: conv, channels: 32, pool: 2}
  - {kind: conv, channels: 32, pool: 2}
  - {kind: primary, types: 4, dim: 8, padding: 0}
  - {kind: routed, types: 4, dim: 16, stride: 2, padding: 0}
  - {kind: classes, dim: 16}
