host_sources += files(
  'elf.c',
  'loader.c',
  'module.c',
)
