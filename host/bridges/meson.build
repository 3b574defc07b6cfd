# Each bridge is lib/libophost-FRAMEWORK.so, and needs none of that framework's files to build.
# A framework may close a bridge while ids, ops or kernels still point into it, hence nodelete.
bridge_kwargs = {
  'c_args': cc.get_supported_arguments('-fno-plt', '-fno-semantic-interposition'),
  'link_args': ['-Wl,-z,nodelete'],
  'gnu_symbol_visibility': 'hidden',
  'install': true,
  'install_rpath': '$ORIGIN',
}

bridges_symbols = meson.current_source_dir() / '../linking/libophost-bridges.map'
libophost_bridges = shared_library(
  'ophost-bridges',
  files(
    'common/copies.c',
    'common/draft.c',
    'common/error.c',
    'common/fingerprint.c',
    'common/gradients.c',
    'common/handles.c',
    'common/infer.c',
    'common/loader.c',
    'common/node.c',
    'common/outputs.c',
    'common/placed.c',
    'common/plugins.c',
    'common/state.c',
  ),
  dependencies: [ophost_dep, threads_dep],
  link_depends: bridges_symbols,
  soversion: abi_version,
  kwargs: bridge_kwargs + {
    'link_args': bridge_kwargs['link_args'] + ['-Wl,--version-script=' + bridges_symbols],
  },
)
bridge_dep = declare_dependency(
  link_with: libophost_bridges,
  dependencies: [ophost_dep, threads_dep, dependency('dl')],
)

shared_library(
  'ophost-onnxruntime',
  files(
    'onnxruntime/api.c',
    'onnxruntime/attributes.c',
    'onnxruntime/cuda.c',
    'onnxruntime/custom_op.c',
    'onnxruntime/kernel.c',
    'onnxruntime/model.c',
    'onnxruntime/names.c',
    'onnxruntime/order.c',
    'onnxruntime/register.c',
    'onnxruntime/run.c',
    'onnxruntime/shapes.c',
  ),
  dependencies: bridge_dep,
  kwargs: bridge_kwargs,
)

shared_library(
  'ophost-tensorflow',
  files(
    'tensorflow/api.c',
    'tensorflow/compute.c',
    'tensorflow/create.c',
    'tensorflow/definition.c',
    'tensorflow/files.c',
  ),
  dependencies: bridge_dep,
  kwargs: bridge_kwargs,
)

libophost_torch = shared_library(
  'ophost-torch',
  files('torch/cache.c', 'torch/eager.c', 'torch/kernel.c', 'torch/shim.c', 'torch/stack.c'),
  dependencies: bridge_dep,
  # PyTorch's errors unwind through the kernel.
  kwargs: bridge_kwargs + {'c_args': bridge_kwargs['c_args'] + ['-fexceptions']},
)

libophost_jax = shared_library(
  'ophost-jax',
  files('jax/call.c', 'jax/description.c', 'jax/handler.c', 'jax/ids.c', 'jax/nodes.c'),
  dependencies: bridge_dep,
  kwargs: bridge_kwargs,
)
