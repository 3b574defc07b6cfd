test(
  'bridges-handles',
  executable(
    'test_handles',
    'test_handles.c',
    c_args: '-DCELL_PLUGIN="@0@"'.format(cell_plugin.full_path()),
    include_directories: include_directories('../../../host/bridges'),
    dependencies: [bridge_dep, cmocka_dep],
  ),
  depends: cell_plugin,
  timeout: 300,
)
