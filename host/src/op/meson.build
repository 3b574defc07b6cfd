host_sources += files(
  'call.c',
  'device.c',
  'infer.c',
  'library.c',
  'load.c',
  'match.c',
  'prepared.c',
  'registry.c',
  'signature.c',
  'site.c',
  'table.c',
  'upload.c',
)
