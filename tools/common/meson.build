jansson_dep = dependency('jansson', not_found_message: 'Install Jansson, on Debian as libjansson-dev')
common_include = include_directories('..')

common_sources = files(
  'command.c',
  'elements.c',
  'json_read.c',
  'json_write.c',
  'openblas.c',
  'options.c',
  'problem.c',
  'spelling.c',
  'whole_file.c',
)
common_library = static_library(
  'common',
  common_sources,
  include_directories: common_include,
  dependencies: [ophost_dep, jansson_dep, math_dep],
)
common_dep = declare_dependency(
  link_with: common_library,
  include_directories: common_include,
  dependencies: [ophost_dep, jansson_dep, math_dep],
)
