# The libFuzzer targets. Each NAME is built as fuzz_NAME, and its seed files are in seeds/NAME.
fuzz_flags = ['-fsanitize=fuzzer,address,undefined', '-fno-sanitize-recover=all']

foreach name : ['fst_binary', 'fst_text']
  executable(
    'fuzz_' + name,
    name + '.c',
    'fst_harness.c',
    fst_reader_sources,
    include_directories: fst_include,
    dependencies: sdk_dep,
    c_args: fuzz_flags,
    link_args: fuzz_flags,
  )
endforeach
