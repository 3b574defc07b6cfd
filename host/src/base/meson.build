host_sources += files(
  'arena.c',
  'budget.c',
  'error.c',
  'file.c',
  'host.c',
  'map.c',
  'pool.c',
  'sized.c',
  'stop.c',
  'text.c',
)
