host_sources += files(
  'fold.c',
  'graph.c',
  'inference.c',
  'lower.c',
  'lower_control.c',
  'lower_op.c',
  'order.c',
  'scope.c',
  'survey.c',
)
