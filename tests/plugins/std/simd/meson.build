simd_test = executable(
  'test_levels',
  'test_levels.c',
  objects: std_plugin.extract_objects(simd_sources),
  include_directories: std_include,
  dependencies: [sdk_dep, cmocka_dep, math_dep],
)
test('std_levels', simd_test)
test('std_levels_chosen', simd_test, args: ['the_environment*'], env: ['OPHOST_STD_SIMD=plain'])
