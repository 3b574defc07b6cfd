cmocka_dep = dependency('cmocka')
subdir('sdk')
subdir('host/formats')
subdir('plugins/image')
subdir('plugins/fst')
subdir('host/lifetimes')
subdir('host/loader')
subdir('host/bridges')
subdir('host/core')

if is_variable('std_plugin')
  subdir('plugins/std/simd')
endif
subdir('host/devices')
if is_variable('cuda_plugin')
  subdir('plugins/cuda')
endif
subdir('host/watch')
subdir('host/worker')
subdir('compatibility')
if get_option('fuzz')
  subdir('fuzz')
endif
