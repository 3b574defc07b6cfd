host_sources += files(
  'draft.c',
  'load.c',
  'npy.c',
  'parse_tensor.c',
  'read_binary.c',
  'read_tensor.c',
  'read_text.c',
  'scanner.c',
  'schema.c',
  'utf8.c',
  'wire_reader.c',
  'wire_writer.c',
)
