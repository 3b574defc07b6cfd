test(
  'host-watch',
  executable('test_watch', 'test_watch.c', link_with: test_ops, dependencies: core_test_deps),
)
