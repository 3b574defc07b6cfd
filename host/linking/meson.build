# The static library, and the package for CMake's find_package.

# An archive ignores visibility, so the host's own names, such as arena_allocate, would clash with
# the embedder's. In one merged object they can be made local. Objects for LTO hold no code yet.
ld = find_program('ld', required: false)
objcopy = find_program('objcopy', required: false)
ar = find_program('ar', required: false)
if ld.found() and objcopy.found() and ar.found() and not get_option('b_lto')
  merged_object = custom_target(
    input: libophost.extract_all_objects(recursive: false),
    output: 'merged.o',
    command: [ld, '--relocatable', '--output', '@OUTPUT@', '@INPUT@'],
  )
  sealed_object = custom_target(
    input: merged_object,
    output: 'ophost.o',
    command: [objcopy, '--localize-hidden', '@INPUT@', '@OUTPUT@'],
  )
  custom_target(
    input: sealed_object,
    output: 'libophost.a',
    command: [ar, 'rcsD', '@OUTPUT@', '@INPUT@'],
    install: true,
    install_dir: get_option('libdir'),
  )
endif

cmake_dir = get_option('libdir') / 'cmake' / 'ophost'
up_to_prefix = []
foreach level : cmake_dir.split('/')
  up_to_prefix += '..'
endforeach
foreach name : ['ophost-config.cmake', 'ophost-config-version.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    configuration: {
      'VERSION': meson.project_version(),
      'UP_TO_PREFIX': '/'.join(up_to_prefix),
      'INCLUDEDIR': get_option('includedir'),
      'LIBDIR': get_option('libdir'),
      'PLUGINDIR': plugin_install_dir,
    },
    install_dir: cmake_dir,
  )
endforeach
