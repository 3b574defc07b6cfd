host_sources += files(
  'binding.c',
  'control.c',
  'frame.c',
  'host.c',
  'plan.c',
  'route.c',
  'runner.c',
  'scan.c',
  'session.c',
  'slot.c',
  'step.c',
)
