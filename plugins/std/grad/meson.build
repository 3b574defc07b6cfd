std_sources += files(
  'elementwise.c',
  'forward.c',
  'indexing.c',
  'lstm.c',
  'movement.c',
  'normalization.c',
  'products.c',
  'reductions.c',
  'rules.c',
  'stowing.c',
  'terms.c',
  'windows.c',
)
