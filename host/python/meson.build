package_dir = python.get_install_dir() / 'ophost'

install_subdir(
  'ophost',
  install_dir: python.get_install_dir(),
  install_tag: 'python-runtime',
)

python.install_sources('_ophost_plugins.py', pure: false)

# The package has its own copy of the headers, so that get_include() works wherever it is.
foreach headers : ['../../sdk/include/ophost', '../include/ophost']
  install_subdir(headers, install_dir: package_dir / 'include')
endforeach

if get_option('wheel')
  subdir('wheel')
  extension_rpath = ''
else
  extension_rpath = '$ORIGIN' / run_command(
    python,
    '-c', 'import os, sys; print(os.path.relpath(*sys.argv[1:]))',
    get_option('prefix') / get_option('libdir'),
    get_option('prefix') / package_dir,
    check: true,
  ).stdout().strip()
endif

# Not python.extension_module, which knows of the stable ABI only from Meson 1.3 on.
shared_module(
  '_native.abi3',
  files(
    'native/arguments.c',
    'native/arrays.c',
    'native/describe.c',
    'native/dlpack.c',
    'native/graph.c',
    'native/host.c',
    'native/interpreter.c',
    'native/kernel.c',
    'native/module.c',
    'native/nodes.c',
    'native/op.c',
    'native/plan.c',
    'native/session.c',
    'native/torch_function.c',
    'native/torch_tensor.c',
    'native/values.c',
  ),
  c_args: cc.get_supported_arguments('-fno-plt'),
  dependencies: [ophost_dep, threads_dep, python.dependency(include_type: 'system')],
  name_prefix: '',
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: package_dir,
  install_rpath: extension_rpath,
)
