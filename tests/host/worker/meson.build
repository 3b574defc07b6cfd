worker_plugins = []
worker_test_args = get_option('b_sanitize') == 'none' ? [] : ['-DSANITIZED']
foreach name, build : {'risky': ['risky.c', 1], 'risky_2': ['risky.c', 2], 'borrower': ['borrower.c', 1]}
  plugin = shared_module(
    name,
    build[0],
    c_args: '-DBUILD=@0@'.format(build[1]),
    dependencies: [sdk_dep, math_dep, threads_dep],
    kwargs: plugin_kwargs,
  )
  worker_plugins += plugin
  worker_test_args += '-D@0@="@1@"'.format(name.to_upper(), plugin.full_path())
endforeach

foreach name : ['same_results', 'faults', 'restarts', 'boundaries']
  program = executable(
    'test_' + name,
    ['test_' + name + '.c', 'workers.c'],
    c_args: worker_test_args,
    dependencies: [ophost_dep, cmocka_dep, math_dep, threads_dep, dependency('dl')],
  )
  test('worker_' + name, program, depends: [worker_plugins, worker_program], timeout: 120)
endforeach
