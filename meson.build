project(
  'ophost',
  'c',
  version: '1.1.0',
  meson_version: '>=1.0.0',
  default_options: [
    'c_std=c11',
    'cpp_std=c++17',
    'warning_level=2',
    'buildtype=release',
    # Without dpkg-dev, Meson would choose lib64 on Debian, where CMake and ld.so do not look.
    'libdir=lib',
    'pkgconfig.relocatable=true',
  ],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  cc.get_supported_arguments('-Wshadow', '-Wvla', '-Wmissing-prototypes', '-Wstrict-prototypes'),
  language: 'c',
)

threads_dep = dependency('threads')
math_dep = cc.find_library('m')

# Where the host looks for plugins, under the folder that holds the library.
plugin_subdir = 'ophost/plugins'
plugin_install_dir = get_option('libdir') / plugin_subdir

subdir('sdk')
subdir('host')
subdir('plugins')
subdir('tools')
if get_option('tests')
  subdir('tests')
endif
