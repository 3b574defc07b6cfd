# The OpenFst plugin. The fuzz targets build the readers too.
zlib_dep = dependency('zlib', not_found_message: 'Install zlib, on Debian as zlib1g-dev')
fst_include = include_directories('.')
fst_reader_sources = files(
  'arrays.c',
  'fst.c',
  'map.c',
  'readers/arc_list.c',
  'readers/arpa.c',
  'readers/backoff.c',
  'readers/binary.c',
  'readers/builder.c',
  'readers/far.c',
  'readers/gram_index.c',
  'readers/header.c',
  'readers/lexicon.c',
  'readers/lines.c',
  'readers/load.c',
  'readers/ngram.c',
  'readers/short_words.c',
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
  files('arcs.c', 'checks.c', 'closure.c', 'labels.c', 'plugin.c', 'scores.c', 'states.c', 'transition.c'),
  dependencies: [sdk_dep, zlib_dep],
  install: true,
  install_dir: plugin_install_dir,
  kwargs: plugin_kwargs,
)
