host_sources += files(
  'functions.c',
  'graph.c',
  'order.c',
)
