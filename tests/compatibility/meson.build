test(
  'compatibility-sizes',
  executable('test_sizes', 'test_sizes.c', dependencies: [ophost_dep, cmocka_dep, threads_dep]),
)

# The same sources, built with release 1.0's headers and with today's, run on today's host.
foreach name, headers : {
  'version1': declare_dependency(include_directories: 'version1/include'),
  'today': ophost_dep,
}
  test(
    'compatibility-' + name,
    executable(
      'program_' + name,
      'version1/program.c',
      link_with: [libophost, libophost_bridges],
      dependencies: [headers, cmocka_dep, threads_dep],
    ),
    args: shared_module(
      'frozen_' + name,
      ['version1/plugin.c', 'version1/device.c'],
      dependencies: headers.partial_dependency(includes: true),
      kwargs: plugin_kwargs,
    ),
  )
endforeach
