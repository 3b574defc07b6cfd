# Each tool sees only the public headers.

# An installed tool finds the library from its own place, so that the tree can be moved.
tool_rpath = '$ORIGIN'
foreach level : get_option('bindir').split('/')
  tool_rpath = tool_rpath / '..'
endforeach
tool_rpath = get_option('wheel') ? '' : tool_rpath / get_option('libdir')

subdir('common')
subdir('cli')
subdir('serve')
