host_sources += files(
  'channel.c',
  'description.c',
  'exchange.c',
  'message.c',
  'op_proxy.c',
  'plugin_proxy.c',
  'process.c',
  'request.c',
  'resource_proxy.c',
  'save.c',
  'session_check.c',
  'state_proxy.c',
  'upcalls.c',
  'worker.c',
)

worker_program_sources = files(
  'program/callbacks.c',
  'program/crash.c',
  'program/job.c',
  'program/main.c',
  'program/memory_limit.c',
  'program/plugins.c',
  'program/table.c',
)
