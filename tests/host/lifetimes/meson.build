cell_plugin = shared_module('cell_plugin', 'cell_plugin.c', dependencies: sdk_dep, kwargs: plugin_kwargs)
lifetime_deps = [ophost_dep, cmocka_dep, threads_dep]
cells_library = static_library(
  'cells',
  'cells.c',
  c_args: '-DCELL_PLUGIN="@0@"'.format(cell_plugin.full_path()),
  dependencies: lifetime_deps,
)

foreach name, helpers : {'model': ['model.c'], 'reload': [], 'reload_under_load': [], 'sharing': [], 'kit': [], 'fork': []}
  program = executable(
    'test_' + name,
    ['test_' + name + '.c', helpers],
    link_with: cells_library,
    dependencies: lifetime_deps,
  )
  test('lifetimes_' + name, program, depends: [cell_plugin, worker_program], timeout: 300)
endforeach
