std_sources += files(
  'elementwise.c',
  'indexing.c',
  'infer.c',
  'lstm.c',
  'movement.c',
  'normalization.c',
  'products.c',
  'reductions.c',
  'rules.c',
  'terms.c',
  'windows.c',
)
