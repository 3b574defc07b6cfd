host_include = include_directories('include')
install_subdir('include/ophost', install_dir: get_option('includedir'))

host_sources = []
foreach layer : [
  'base',
  'tensor',
  'resource',
  'op',
  'loader',
  'graph',
  'formats',
  'compile',
  'session',
  'worker',
  'watch',
]
  subdir('src' / layer)
endforeach

host_args = [
  '-DOPHOST_VERSION="@0@"'.format(meson.project_version()),
  '-DOPHOST_PLUGIN_SUBDIR="@0@"'.format(plugin_subdir),
  '-fno-semantic-interposition',
]
# A released library never aborts. Debug builds, as those for the sanitizers, check its asserts.
if not get_option('debug')
  host_args += '-DNDEBUG'
endif
fenv_dep = host_machine.cpu_family() == 'x86_64' ? [] : math_dep # see base/float_mode.h
# Little of the host is loops over numbers, so -O3 would only make it larger. So would moving each
# function's error paths to a second function, with unwind tables of its own.
if get_option('optimization') == '3'
  host_args += ['-O2', cc.get_supported_arguments('-fno-reorder-blocks-and-partition')]
endif
# The ABI only grows, so the soname stays.
abi_version = 1
host_symbols = meson.current_source_dir() / 'linking/libophost.map'
libophost = shared_library(
  'ophost',
  host_sources,
  c_args: host_args,
  include_directories: [host_include, include_directories('src')],
  dependencies: [sdk_dep, threads_dep, dependency('dl'), fenv_dep],
  gnu_symbol_visibility: 'hidden',
  link_args: '-Wl,--version-script=' + host_symbols,
  link_depends: host_symbols,
  soversion: abi_version,
  install: true,
)
# The host finds it beside the library. It has the library's code, and so starts sooner.
worker_program = executable(
  'ophost-worker',
  worker_program_sources,
  objects: libophost.extract_all_objects(recursive: false),
  c_args: host_args,
  include_directories: [host_include, include_directories('src')],
  dependencies: [sdk_dep, threads_dep, dependency('dl')],
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: get_option('libdir'),
)
ophost_dep = declare_dependency(
  link_with: libophost,
  include_directories: host_include,
  dependencies: sdk_dep,
)

import('pkgconfig').generate(libophost, description: 'Embed the ophost custom-operator runtime')
if not get_option('wheel')
  subdir('linking')
endif

subdir('bridges')

command_install_dir = get_option('bindir') # a wheel changes it
if get_option('python').allowed()
  python = import('python').find_installation(
    get_option('wheel') ? '' : 'python3',
    pure: false,
    required: get_option('python'),
  )
  if python.found()
    subdir('python')
  endif
endif
