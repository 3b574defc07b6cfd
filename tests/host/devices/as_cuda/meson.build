# The mock devices under CUDA's name, for the bridges. A test puts this folder first in
# OPHOST_PLUGIN_PATH, and shares the devices with both plugins through the library.
mock_cuda_dep = declare_dependency(
  compile_args: '-DMOCK_AS_CUDA',
  include_directories: '..',
  link_with: shared_library(
    'mock_cuda',
    '../mock_device.c',
    c_args: '-DMOCK_AS_CUDA',
    dependencies: [sdk_dep, threads_dep],
  ),
  dependencies: sdk_dep,
)

mock_cuda_plugin = shared_module(
  'cuda',
  files('../mock_backend.c', '../mock_plugin.c'),
  include_directories: cuda_include,
  link_with: cuda_kernels,
  dependencies: [mock_cuda_dep, openblas_dep, math_dep],
  kwargs: plugin_kwargs,
)

queued_plugin = shared_module('queued', 'queued.c', dependencies: mock_cuda_dep, kwargs: plugin_kwargs)

mock_cuda_test = {
  'env': {
    'OPHOST_PLUGIN_PATH': ':'.join(meson.current_build_dir(), meson.project_build_root() / 'plugins/std'),
  },
  'depends': [mock_cuda_plugin, queued_plugin, std_plugin],
}

foreach name : ['enqueue', 'bridged', 'jax']
  test(
    'host-streams-' + name,
    executable(
      'test_' + name,
      'test_@0@.c'.format(name),
      include_directories: include_directories('../../../../host/bridges'),
      link_with: name == 'jax' ? libophost_jax : [],
      dependencies: [mock_cuda_dep, bridge_dep, core_test_deps],
    ),
    kwargs: mock_cuda_test,
  )
endforeach

test(
  'host-streams-torch',
  executable(
    'test_torch',
    'test_torch.c',
    include_directories: include_directories('../../../../host/bridges'),
    link_with: [
      libophost_torch,
      shared_library(
        'torch_cuda',
        files('torch_stand_in.c', 'torch_unused.c'),
        include_directories: include_directories('../../../../host/bridges'),
        dependencies: [mock_cuda_dep, ophost_dep],
      ),
    ],
    dependencies: [mock_cuda_dep, bridge_dep, core_test_deps],
  ),
  kwargs: mock_cuda_test,
)
