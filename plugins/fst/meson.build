# The OpenFst plugin. The fuzz targets build the readers too.
fst_include = include_directories('.')
fst_reader_sources = files(
  'arrays.c',
  'binary.c',
  'builder.c',
  'fst.c',
  'header.c',
  'lines.c',
  'load.c',
  'map.c',
  'source.c',
  'symbols.c',
  'text.c',
)

fst_plugin = shared_module(
  'fst',
  fst_reader_sources,
  files('arcs.c', 'checks.c', 'labels.c', 'plugin.c', 'scores.c', 'transition.c'),
  dependencies: sdk_dep,
  install: true,
  install_dir: plugin_install_dir,
  kwargs: plugin_kwargs,
)
