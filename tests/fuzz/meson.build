# The libFuzzer targets. Each NAME is built as fuzz_NAME, and its seed files are in seeds/NAME.
fuzz_flags = ['-fsanitize=fuzzer,address,undefined', '-fno-sanitize-recover=all']

foreach name : ['fst_archive', 'fst_arpa', 'fst_binary', 'fst_gzip', 'fst_lexicon', 'fst_text']
  executable(
    'fuzz_' + name,
    name + '.c',
    'fst_harness.c',
    fst_reader_sources,
    include_directories: fst_include,
    dependencies: [sdk_dep, zlib_dep],
    c_args: fuzz_flags,
    link_args: fuzz_flags,
  )
endforeach

# The host is built again, since libFuzzer steers only by the code that was compiled for it.
fuzzed_host = static_library(
  'fuzzed_host',
  host_sources,
  'capped_host.c',
  'model_harness.c',
  'toy_plugin.c',
  '../host/devices/toy_device.c',
  include_directories: [host_include, include_directories('../../host/src')],
  dependencies: [sdk_dep, threads_dep, dependency('dl')],
  c_args: host_args + fuzz_flags,
)
foreach name : ['npy', 'onnx_binary', 'onnx_text', 'signature']
  executable(
    'fuzz_' + name,
    name + '.c',
    include_directories: host_include,
    dependencies: sdk_dep,
    link_with: fuzzed_host,
    c_args: fuzz_flags,
    link_args: fuzz_flags,
  )
endforeach

# It stands in for the worker's process and for its side of each channel.
faked = []
foreach name : ['channel_wait', 'posix_spawn', 'sendmsg', 'waitid', 'kill']
  faked += '-Wl,--wrap=' + name
endforeach
executable(
  'fuzz_worker',
  'worker.c',
  include_directories: [host_include, include_directories('../../host/src')],
  dependencies: sdk_dep,
  link_with: fuzzed_host,
  link_depends: worker_plugins,
  c_args: fuzz_flags + worker_test_args,
  link_args: fuzz_flags + faked,
)

executable(
  'fuzz_request',
  'request.c',
  serve_request_sources,
  common_sources,
  include_directories: common_include,
  dependencies: [ophost_dep, yajl_dep, math_dep],
  c_args: fuzz_flags,
  link_args: fuzz_flags,
)
