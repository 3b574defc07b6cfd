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

tape_plugins = []
tape_args = []
foreach name, version : {'tapes': 1, 'tapes_2': 2}
  plugin = shared_module(
    name,
    'tape_plugin.c',
    c_args: '-DSTATE_VERSION=@0@'.format(version),
    dependencies: sdk_dep,
    kwargs: plugin_kwargs,
  )
  tape_plugins += plugin
  tape_args += '-D@0@="@1@"'.format(name.to_upper(), plugin.full_path())
endforeach

foreach name : ['saved_state', 'session_fork']
  program = executable('test_' + name, 'test_' + name + '.c', c_args: tape_args, dependencies: lifetime_deps)
  test('lifetimes_' + name, program, depends: [tape_plugins, worker_program])
endforeach
