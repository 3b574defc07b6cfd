host_sources += files(
  'bind.c',
  'bundle.c',
  'copy.c',
  'devices.c',
  'elf.c',
  'elf_dynamic.c',
  'link.c',
  'loader.c',
  'mapped.c',
  'module.c',
  'parameters.c',
  'stub.c',
)
