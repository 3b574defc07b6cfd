host_sources += files(
  'devices.c',
  'elf.c',
  'loader.c',
  'module.c',
)
