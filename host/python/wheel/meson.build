# In a wheel the package is also a prefix, with bin, include and lib/pkgconfig.

# meson-python points these binaries at the library, which it could not do for a bin folder.
command_install_dir = package_dir / 'bin'
python.install_sources('_ophost_command.py')
python.install_sources('__main__.py', subdir: 'ophost')

foreach name : ['ophost.pc', 'ophost-plugin.pc']
  configure_file(
    input: name + '.in',
    output: name,
    configuration: {
      'VERSION': meson.project_version(),
      'ABI': abi_version,
      'LIBRARIES': '.ophost.mesonpy.libs', # where meson-python puts the library folder
      'PLUGINS': plugin_subdir,
    },
    install_dir: package_dir / 'lib/pkgconfig',
  )
endforeach
