host_sources += files(
  'attribute.c',
  'parameter.c',
  'type.c',
  'value.c',
  'view.c',
)
