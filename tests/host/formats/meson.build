test(
  'formats',
  executable('test_formats', 'test_formats.c', dependencies: [ophost_dep, cmocka_dep, threads_dep]),
  workdir: meson.current_build_dir(),
)
