project('@NAME@', 'c', default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'])

plugin = shared_module(
  '@NAME@',
  '@NAME@.c',
  name_prefix: '',
  gnu_symbol_visibility: 'hidden',
  dependencies: dependency('ophost-plugin'),
)

# Finds leaks, crashes, stray writes and wrong shapes, with no test written.
ophost = find_program(
  'ophost',
  dependency('ophost').get_variable('prefix') / 'bin/ophost',
  required: false,
  disabler: true,
)
test('check', ophost, args: ['check', '--tap', plugin], protocol: 'tap')

# The plugin needs only the headers. Its test embeds the host, and needs cmocka.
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
    dependencies: [dependency('ophost'), cmocka],
  ),
  depends: plugin,
)
