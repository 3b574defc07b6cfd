# ONNX's own domain. Each folder adds to std_sources, and plugin.c gathers their tables of ops.
openblas_dep = dependency('openblas', required: get_option('std'))
if not openblas_dep.found()
  subdir_done()
endif

std_include = include_directories('.')
std_sources = files('arguments.c', 'common.c', 'plugin.c')
std_libraries = [] # static libraries of sources that need flags of their own

subdir('simd')
subdir('basic')
subdir('nn')
subdir('quantized')
subdir('defined')
subdir('signal')
subdir('vision')
subdir('fused')
subdir('grad')

std_plugin = shared_module(
  'std',
  std_sources,
  c_args: ['-fno-math-errno', '-fno-trapping-math'],
  include_directories: std_include,
  link_with: std_libraries,
  dependencies: [sdk_dep, openblas_dep, math_dep, threads_dep],
  install: true,
  install_dir: plugin_install_dir,
  kwargs: plugin_kwargs,
)
