# The OpenFst plugin. The fuzz targets build the readers too.
fst_include = include_directories('.')
fst_reader_sources = files(
  'arrays.c',
  'fst.c',
  'map.c',
  'readers/binary.c',
  'readers/builder.c',
  'readers/header.c',
  'readers/lines.c',
  'readers/load.c',
  'readers/source.c',
  'readers/text.c',
  'sort.c',
  'symbols.c',
)

subdir('search')

fst_plugin = shared_module(
  'fst',
  fst_reader_sources,
  fst_search_sources,
  files('arcs.c', 'checks.c', 'labels.c', 'plugin.c', 'scores.c', 'transition.c'),
  dependencies: sdk_dep,
  install: true,
  install_dir: plugin_install_dir,
  kwargs: plugin_kwargs,
)
