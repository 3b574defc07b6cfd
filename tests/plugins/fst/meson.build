program = executable(
  'test_fst',
  'test_fst.c',
  c_args: [
    '-DFST_PLUGIN="@0@"'.format(fst_plugin.full_path()),
    '-DSOURCE_ROOT="@0@"'.format(meson.project_source_root()),
  ],
  dependencies: [ophost_dep, cmocka_dep, threads_dep],
)
test('fst', program, depends: fst_plugin, timeout: 120)
test('fst_isolated', program, args: '--isolate', depends: [fst_plugin, worker_program], timeout: 120)

program = executable(
  'test_fst_search',
  'search/test_search.c',
  c_args: '-DFST_PLUGIN="@0@"'.format(fst_plugin.full_path()),
  dependencies: [ophost_dep, cmocka_dep, threads_dep],
)
test('fst_search', program, depends: fst_plugin, timeout: 120)
