careless_helper = shared_library('careless_helper', 'careless_helper.c')
careless_plugin = shared_module(
  'careless',
  'careless_plugin.c',
  link_with: careless_helper,
  link_args: '-Wl,--disable-new-dtags', # so that $ORIGIN goes before Meson's LD_LIBRARY_PATH
  dependencies: [sdk_dep, math_dep],
)
test(
  'host-loading',
  executable(
    'test_loading',
    'test_loading.c',
    c_args: [
      '-DPLUGIN="@0@"'.format(careless_plugin.full_path()),
      '-DHELPER="@0@"'.format(careless_helper.full_path()),
    ],
    include_directories: include_directories('../lifetimes'),
    link_with: cells_library,
    dependencies: [lifetime_deps, math_dep],
  ),
  depends: careless_plugin,
)
