# Fused or reordered arithmetic rounds differently, and results would then depend on the processor.
# Traps are never enabled, and saying so lets the compiler turn comparisons into vector selects.
image_math_args = ['-fno-fast-math', '-ffp-contract=off', '-fno-trapping-math']

# loops.c is compiled once for each of these, and dispatch.c chooses among them at run time.
image_loop_versions = {
  'plain': ['-fno-tree-vectorize', '-fno-tree-slp-vectorize'],
  'baseline': [],
}
if host_machine.cpu_family() == 'x86_64'
  image_loop_versions += {
    'avx2': ['-mavx2'],
    'avx512': ['-mavx512bw', '-mavx512dq', '-mavx512vl', '-mprefer-vector-width=512'],
  }
endif

image_loops = []
foreach name, flags : image_loop_versions
  image_loops += static_library(
    'image_loops_' + name,
    'loops.c',
    c_args: [image_math_args, flags, f'-DLOOPS_SYMBOL=@name@_loops', f'-DLOOPS_NAME="@name@"'],
    gnu_symbol_visibility: 'hidden',
    # GCC vectorises these loops only at -O3.
    override_options: get_option('optimization') == '2' ? ['optimization=3'] : [],
  )
endforeach

image_core = static_library(
  'image_core',
  ['dispatch.c', 'equalize.c', 'tiles.c'],
  c_args: image_math_args,
  dependencies: [sdk_dep, math_dep],
  link_with: image_loops,
  gnu_symbol_visibility: 'hidden',
)
image_core_dep = declare_dependency(
  include_directories: include_directories('.'),
  link_with: image_core,
  dependencies: [sdk_dep, math_dep],
)

image_plugin = shared_module(
  'image',
  'plugin.c',
  c_args: image_math_args,
  dependencies: image_core_dep,
  install: true,
  install_dir: plugin_install_dir,
  kwargs: plugin_kwargs,
)
