# A quick check that the later routings learn the bundled digits. The leaderboard ranks them.
overrides: experiment=demo
seeds: [0]
settings:
  capsnet_small_dynamic: {overrides: model=capsnet_small routing=dynamic}
  capsnet_small_em: {overrides: model=capsnet_small routing=em}
  capsnet_small_vb: {overrides: model=capsnet_small routing=vb}
  capsnet_small_self: {overrides: model=capsnet_small routing=self}
  capsnet_small_inverted_attention: {overrides: model=capsnet_small routing=inverted_attention}
  capsnet_small_random: {overrides: model=capsnet_small routing=random}
  matrix_em: {overrides: model=matrix routing=em}
  matrix_em2: {overrides: model=matrix routing=em2}
  matrix_vb: {overrides: model=matrix routing=vb}
as_error: false
