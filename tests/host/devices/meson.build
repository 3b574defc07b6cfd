mock_device = static_library(
  'mock_device',
  'mock_device.c',
  dependencies: [sdk_dep, threads_dep],
  gnu_symbol_visibility: 'hidden',
)

test(
  'host-placement',
  executable(
    'test_placement',
    'test_placement.c',
    link_with: [test_ops, mock_device],
    dependencies: core_test_deps,
  ),
)

if not openblas_dep.found()
  subdir_done()
endif

mock_plugin = shared_module(
  'mock',
  files('mock_backend.c', 'mock_plugin.c'),
  include_directories: cuda_include,
  link_with: [cuda_kernels, mock_device],
  dependencies: [sdk_dep, openblas_dep, math_dep, threads_dep],
  kwargs: plugin_kwargs,
)
