# What `ophost new` writes: the common files, and those of one other kind. Each is listed as its
# kind, its name in the new folder, and its source.
plugin_templates = []
foreach kind, names : {
  'common': ['meson.build', 'meson_options.txt', 'pyproject.toml'],
  'basic': ['NAME.c', 'NAME.cc', 'NAME.onnxtxt', 'test_NAME.c'],
  'resource': ['NAME.c', 'NAME.cc', 'NAME.onnxtxt', 'test_NAME.c'],
}
  foreach name : names
    plugin_templates += [[kind, name, meson.current_source_dir() / kind / name]]
  endforeach
endforeach

foreach header : ['device.h', 'plugin.h', 'plugin.hpp', 'tensor.h']
  name = 'include/ophost' / header
  plugin_templates += [['common', name, meson.current_source_dir() / '..' / name]]
endforeach
