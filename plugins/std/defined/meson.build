std_sources += files(
  'attention.c',
  'heads.c',
  'layers.c',
  'losses.c',
  'normalization.c',
  'rotary.c',
  'tensors.c',
  'text.c',
)
