test(
  'image',
  executable('test_image', 'test_image.c', dependencies: [ophost_dep, cmocka_dep, image_core_dep]),
  env: {'OPHOST_PLUGIN_PATH': meson.project_build_root() / 'plugins' / 'image'},
  depends: image_plugin,
)
