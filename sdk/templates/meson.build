# What `ophost new` writes, by folder.
template_dir = meson.current_source_dir()
plugin_templates = {
  'basic': ['NAME.c', 'NAME.onnxtxt', 'test_NAME.c', 'meson.build'],
}
