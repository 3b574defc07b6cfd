std_sources += files(
  'avx2.c',
  'conv.c',
  'level.c',
  'linear.c',
  'matmul.c',
  'plain.c',
  'product.c',
  'vnni.c',
)
