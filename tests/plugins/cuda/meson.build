# It takes the toolkit's headers, and none of its libraries.
test(
  'cuda-runtime',
  executable(
    'test_runtime',
    files('stand_in.c', 'test_runtime.c'),
    cuda_runtime_sources,
    include_directories: cuda_include,
    dependencies: [sdk_dep, toolkit_headers, cmocka_dep, threads_dep],
  ),
)
