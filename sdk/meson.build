sdk_dep = declare_dependency(include_directories: include_directories('include'))
install_subdir('include/ophost', install_dir: get_option('includedir'))

# What every plugin in this tree is built with: shared_module('name', ..., kwargs: plugin_kwargs).
plugin_kwargs = {'name_prefix': '', 'gnu_symbol_visibility': 'inlineshidden'}

import('pkgconfig').generate(
  name: 'ophost-plugin',
  description: 'Headers and flags for writing an ophost plugin',
  extra_cflags: ['-fvisibility=hidden'],
  variables: {'plugindir': '${prefix}' / plugin_install_dir},
  install_dir: get_option('libdir') / 'pkgconfig',
)

subdir('templates')
