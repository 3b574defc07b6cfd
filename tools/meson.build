# Each tool sees only the public headers.

# An installed tool finds the library from its own place, so that the tree can be moved.
libdir_from_tools = get_option('libdir')
foreach level : get_option('bindir').split('/')
  libdir_from_tools = '..' / libdir_from_tools
endforeach
tool_rpath = get_option('wheel') ? '' : '$ORIGIN' / libdir_from_tools

subdir('common')
subdir('cli')
subdir('serve')
