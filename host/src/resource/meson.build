host_sources += files(
  'container.c',
  'handle.c',
  'ledger.c',
  'resource.c', 'saved_state.c',
)
