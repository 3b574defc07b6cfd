yajl_dep = dependency('yajl', not_found_message: 'Install yajl, on Debian as libyajl-dev')
common_include = include_directories('..', '../../host/src')

# Of the host's own sources, the tools build those that .ci/layers.py lists as shared.
common_sources = files(
  '../../host/src/base/staged_file.c',
  '../../host/src/base/suggestion.c',
  '../../host/src/base/text.c',
  '../../host/src/base/utf8.c',
  'command.c',
  'elements.c',
  'isolation.c',
  'json.c',
  'json_print.c',
  'json_read.c',
  'json_stream.c',
  'json_write.c',
  'number_option.c',
  'openblas.c',
  'options.c',
  'pip_plugins.c',
  'problem.c',
  'tensor_file.c',
  'whole_file.c',
)
common_library = static_library(
  'common',
  common_sources,
  include_directories: common_include,
  dependencies: [ophost_dep, yajl_dep, math_dep, threads_dep],
)
common_dep = declare_dependency(
  link_with: common_library,
  include_directories: common_include,
  dependencies: [ophost_dep, yajl_dep, math_dep, threads_dep],
)
