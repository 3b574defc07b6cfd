host_sources += files(
  'folder.c',
  'points.c',
  'watch.c',
)
