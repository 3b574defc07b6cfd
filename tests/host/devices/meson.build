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
