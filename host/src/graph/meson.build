host_sources += files(
  'activity.c',
  'fold.c',
  'gradient.c',
  'gradient_control.c',
  'graph.c',
  'inference.c',
  'lower.c',
  'lower_control.c',
  'lower_op.c',
  'order.c',
  'scope.c',
  'survey.c',
)
