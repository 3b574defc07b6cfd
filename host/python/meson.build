package_dir = python.get_install_dir() / 'ophost'

python.install_sources(
  files(
    'ophost/__init__.py',
    'ophost/_arrays.py',
    'ophost/_attributes.py',
    'ophost/_bridged_gradients.py',
    'ophost/_bridged_library.py',
    'ophost/_bridges.py',
    'ophost/_building.py',
    'ophost/_checks.py',
    'ophost/_compiler.py',
    'ophost/_contract.py',
    'ophost/_copying.py',
    'ophost/_devices.py',
    'ophost/_emitter.py',
    'ophost/_errors.py',
    'ophost/_exports.py',
    'ophost/_functions.py',
    'ophost/_gradients.py',
    'ophost/_graph.py',
    'ophost/_host.py',
    'ophost/_indexing.py',
    'ophost/_library.py',
    'ophost/_logging.py',
    'ophost/_mapping.py',
    'ophost/_model.py',
    'ophost/_native.pyi',
    'ophost/_nodes.py',
    'ophost/_paths.py',
    'ophost/_pickling.py',
    'ophost/_python_ops.py',
    'ophost/_resources.py',
    'ophost/_schema.py',
    'ophost/_session.py',
    'ophost/_symbols.py',
    'ophost/_tensorflow_api.py',
    'ophost/_tensorflow_gradient.py',
    'ophost/_tensorflow_op.py',
    'ophost/_tensorflow_values.py',
    'ophost/_torch_arguments.py',
    'ophost/_torch_autograd.py',
    'ophost/_torch_export.py',
    'ophost/_torch_op.py',
    'ophost/_types.py',
    'ophost/onnxruntime.py',
    'ophost/py.typed',
    'ophost/ray.py',
    'ophost/tensorflow.py',
    'ophost/testing.py',
    'ophost/torch.py',
  ),
  subdir: 'ophost',
)

python.install_sources(
  files(
    'ophost/layers/__init__.py',
    'ophost/layers/_arguments.py',
    'ophost/layers/_base.py',
    'ophost/layers/_builder.py',
    'ophost/layers/_calls.py',
    'ophost/layers/_composed.py',
    'ophost/layers/_contents.py',
    'ophost/layers/_context.py',
    'ophost/layers/_feedforward.py',
    'ophost/layers/_loop.py',
    'ophost/layers/_lstm.py',
    'ophost/layers/_mixing.py',
    'ophost/layers/_module.py',
    'ophost/layers/_recurrence.py',
    'ophost/layers/_sequences.py',
    'ophost/layers/_tracing.py',
    'ophost/layers/_training.py',
    'ophost/layers/_weighted.py',
  ),
  subdir: 'ophost/layers',
)

python.install_sources(
  files(
    'ophost/crosstalk/__init__.py',
    'ophost/crosstalk/_adapter.py',
    'ophost/crosstalk/_compare.py',
    'ophost/crosstalk/_core.py',
    'ophost/crosstalk/_files.py',
    'ophost/crosstalk/_pickles.py',
    'ophost/crosstalk/_tuples.py',
    'ophost/crosstalk/crosstalk_keras.py',
    'ophost/crosstalk/crosstalk_onnxruntime.py',
    'ophost/crosstalk/crosstalk_ophost.py',
    'ophost/crosstalk/crosstalk_torch.py',
  ),
  subdir: 'ophost/crosstalk',
)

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
