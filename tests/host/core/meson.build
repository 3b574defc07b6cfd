core_test_deps = [ophost_dep, cmocka_dep, threads_dep, math_dep]
test_ops = static_library('test_ops', 'ops.c', dependencies: core_test_deps)

core_tests = [
  'builder',
  'caller',
  'careless_ops',
  'contract',
  'control',
  'declared',
  'folding',
  'graph',
  'memory',
  'registry',
  'repeated_calls',
  'runner',
  'running_op',
  'session',
  'unreached',
]
std_tests = ['definition', 'gradient', 'in_place', 'rewrite'] # these are put together with standard ops
if openblas_dep.found()
  core_tests += std_tests
endif

foreach name : core_tests
  test(
    'host-' + name,
    executable(
      'test_' + name,
      'test_@0@.c'.format(name),
      link_with: test_ops,
      dependencies: core_test_deps,
    ),
    env: {'OPHOST_PLUGIN_PATH': meson.project_build_root() / 'plugins' / 'std'},
    depends: name in std_tests ? std_plugin : [],
  )
endforeach
