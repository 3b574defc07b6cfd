test(
  'compatibility-sizes',
  executable('test_sizes', 'test_sizes.c', dependencies: [ophost_dep, cmocka_dep, threads_dep]),
)

# The sources of each release's plugins, in the order in which its program takes them.
frozen_releases = {
  'version1': {'frozen': ['version1/plugin.c', 'version1/device.c']},
  'version2': {'frozen': ['version2/plugin.c'], 'device': ['version2/device.c']},
}

# The same sources, built with their release's headers and with today's, run on today's host.
foreach release, sources_by_name : frozen_releases
  foreach variant, headers : {
    release: declare_dependency(include_directories: release / 'include'),
    release + '_today': ophost_dep,
  }
    frozen_plugins = []
    foreach name, sources : sources_by_name
      frozen_plugins += shared_module(
        name + '_' + variant,
        sources,
        dependencies: headers.partial_dependency(includes: true),
        kwargs: plugin_kwargs,
      )
    endforeach
    test(
      'compatibility-' + variant,
      executable(
        'program_' + variant,
        release / 'program.c',
        link_with: [libophost, libophost_bridges],
        dependencies: [headers, cmocka_dep, threads_dep],
      ),
      args: frozen_plugins,
      depends: worker_program,
    )
  endforeach
endforeach
