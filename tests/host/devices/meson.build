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
    'toy_device.c',
    link_with: [test_ops, mock_device],
    dependencies: core_test_deps,
  ),
)

shared_module(
  'wrong_on_device',
  '../../tools/check/wrong_on_device.c',
  link_with: mock_device,
  dependencies: [sdk_dep, threads_dep],
  kwargs: plugin_kwargs,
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

shared_module(
  'counted',
  files('counted_plugin.c', 'mock_backend.c'),
  include_directories: cuda_include,
  link_with: [cuda_kernels, mock_device],
  dependencies: [sdk_dep, openblas_dep, math_dep, threads_dep],
  kwargs: plugin_kwargs,
)

test(
  'host-placed-loops',
  executable('test_loops', 'test_loops.c', dependencies: [core_test_deps, math_dep]),
  env: {
    'OPHOST_PLUGIN_PATH': ':'.join(meson.project_build_root() / 'plugins/std', meson.current_build_dir()),
  },
  depends: [mock_plugin, std_plugin],
)

test(
  'host-placed-network',
  executable('test_network', 'test_network.c', dependencies: [core_test_deps, math_dep]),
  env: {
    'OPHOST_PLUGIN_PATH': ':'.join(meson.project_build_root() / 'plugins/std', meson.current_build_dir()),
  },
  depends: [mock_plugin, std_plugin],
)

subdir('as_cuda')
