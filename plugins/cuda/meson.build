# The kernels plan jobs in plain C, so the tests build them too, with or without the toolkit.
cuda_include = include_directories('.')
cuda_kernels = static_library(
  'cuda_kernels',
  files(
    'kernels/elementwise.c',
    'kernels/gather.c',
    'kernels/gradients.c',
    'kernels/layer.c',
    'kernels/lstm_grad.c',
    'kernels/movement.c',
    'kernels/products.c',
    'kernels/recurrent.c',
    'kernels/reductions.c',
    'kernels/table.c',
    'kernels/transition.c',
    'kernels/walk.c',
  ),
  dependencies: sdk_dep,
  gnu_symbol_visibility: 'hidden',
  build_by_default: false,
)

# nvcc is called directly: Meson's own support for it wants to know each new version.
cuda_wanted = get_option('cuda')
nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: cuda_wanted)
if not nvcc.found()
  subdir_done()
endif

fs = import('fs')
toolkit = fs.parent(fs.parent(nvcc.full_path()))
toolkit_libraries = toolkit / 'lib64'
toolkit_headers = declare_dependency(compile_args: toolkit == '/usr' ? [] : ['-isystem', toolkit / 'include'])
cudart_dep = cc.find_library('cudart_static', dirs: toolkit_libraries, required: cuda_wanted)
cublas_dep = cc.find_library('cublas', dirs: toolkit_libraries, required: cuda_wanted)
# That function came with version 12.5 of the toolkit.
if not cudart_dep.found() or not cublas_dep.found() or not cc.has_header_symbol(
  'cuda_runtime_api.h',
  'cudaGetDriverEntryPointByVersion',
  dependencies: toolkit_headers,
  required: cuda_wanted,
)
  subdir_done()
endif

cuda_launch = custom_target(
  input: 'launch.cu',
  output: 'launch.o',
  depfile: 'launch.d',
  command: [
    nvcc,
    ['-std=c++17', '-O2', '-Xcompiler=-fPIC,-fvisibility=hidden,-fno-exceptions,-fno-threadsafe-statics,-Wall'],
    get_option('werror') ? ['-Werror=all-warnings'] : [],
    '-gencode=arch=compute_75,code=sm_75', # device.c refuses an older GPU
    '-gencode=arch=compute_80,code=[sm_80,sm_90,compute_80]',
    '-I' + meson.project_source_root() / 'sdk/include',
    ['-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
  ],
)

cuda_runtime_sources = files('blas.c', 'device.c')
cuda_plugin = shared_module(
  'cuda',
  'plugin.c',
  cuda_runtime_sources,
  cuda_launch,
  link_with: cuda_kernels,
  link_args: ['-Wl,--no-undefined', '-Wl,--exclude-libs,ALL'],
  dependencies: [
    sdk_dep,
    toolkit_headers,
    cublas_dep,
    cudart_dep,
    math_dep,
    threads_dep,
    cc.find_library('dl'),
    cc.find_library('rt'),
  ],
  install: true,
  install_dir: plugin_install_dir,
  install_rpath: toolkit == '/usr' ? '' : toolkit_libraries,
  kwargs: plugin_kwargs,
)
