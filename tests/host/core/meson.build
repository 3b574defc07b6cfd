core_test_deps = [ophost_dep, cmocka_dep, threads_dep]
test_ops = static_library('test_ops', 'ops.c', dependencies: core_test_deps)

foreach name : ['registry', 'graph', 'control', 'session', 'runner', 'memory']
  test(
    'host-' + name,
    executable(
      'test_' + name,
      'test_@0@.c'.format(name),
      link_with: test_ops,
      dependencies: core_test_deps,
    ),
  )
endforeach
