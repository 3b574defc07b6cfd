project(
  '@NAME@',
  @LANGUAGES@,
  default_options: [
    'c_std=c11',
    'cpp_std=c++17',
    'warning_level=2',
    'buildtype=debugoptimized',
    'libdir=lib',
  ],
)

plugin = shared_module(
  '@NAME@',
  '@NAME@.@SUFFIX@',
  # A copy of ophost's headers, so that a wheel builds where ophost is not installed.
  include_directories: 'include',
  # The libraries that it uses, such as dependency('zlib').
  dependencies: [meson.get_compiler('c').find_library('m')],
  name_prefix: '',
  gnu_symbol_visibility: 'inlineshidden',
  install: true,
  install_dir: get_option('libdir') / 'ophost/plugins',
)

if not get_option('tests')
  subdir_done()
endif

# Finds leaks, crashes, stray writes and wrong shapes, with no test written.
host = dependency('ophost')
ophost = find_program(
  'ophost',
  host.get_variable('prefix') / 'bin/ophost',
  required: false,
  disabler: true,
)
test('check', ophost, args: ['check', '--tap', plugin], protocol: 'tap', timeout: 0)

# This test embeds the host, and needs cmocka.
cmocka = dependency('cmocka', required: false, disabler: true)
test(
  '@NAME@',
  executable(
    'test_@NAME@',
    'test_@NAME@.c',
    c_args: [
      '-DPLUGIN="@0@"'.format(plugin.full_path()),
      '-DMODEL="@0@"'.format(meson.current_source_dir() / '@NAME@.onnxtxt'),
    ],
    dependencies: [host, cmocka],
  ),
  depends: plugin,
)
