simd_sources = files('avx2.c', 'avx512.c', 'level.c', 'plain.c', 'reals.c', 'vector_math.c')
std_sources += simd_sources
