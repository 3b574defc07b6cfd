# Decoding and rewriting.
fst_search_sources = files(
  'arguments.c',
  'batch.c',
  'cycles.c',
  'decode.c',
  'graph.c',
  'history.c',
  'next_labels.c',
  'rewrite.c',
  'search.c',
  'snapshot.c',
  'stream.c',
  'tokens.c',
  'words.c',
)
