# What `ophost new` writes, by folder: the common files, and those of one other.
template_dir = meson.current_source_dir()
plugin_templates = {
  'common': ['meson.build'],
  'basic': ['NAME.c', 'NAME.onnxtxt', 'test_NAME.c'],
  'resource': ['NAME.c', 'NAME.onnxtxt', 'test_NAME.c'],
}
