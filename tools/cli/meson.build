# The templates are compiled in, so that `ophost new` needs no file of the installed tree.
template_rows = []
foreach template : plugin_templates
  text = import('fs').read(template[2])
  foreach escape : [['\\', '\\\\'], ['"', '\\"'], ['?', '\\?'], ['\n', '\\n']]
    text = text.replace(escape[0], escape[1])
  endforeach
  template_rows += '{"' + template[0] + '", "' + template[1] + '", "' + text + '"},'
endforeach
configure_file(
  input: 'templates.inc.in',
  output: 'templates.inc',
  configuration: {'TEMPLATE_FILES': '\n'.join(template_rows)},
)

# Static where the system has it so, since loading it would slow every command's start.
minizip_dep = dependency(
  'minizip',
  static: true,
  not_found_message: 'Install minizip, on Debian as libminizip-dev',
)
cli_deps = [common_dep, minizip_dep, threads_dep]

subdir('check')
subdir('compare')
cli_sources = check_sources + compare_sources + files(
  'bench.c',
  'bench_report.c',
  'commands.c',
  'inspect.c',
  'inspect_dot.c',
  'inspect_model.c',
  'inspect_plugin.c',
  'inspect_steps.c',
  'interrupt.c',
  'job.c',
  'new.c',
  'npz.c',
  'op_graph.c',
  'op_inputs.c',
  'op_node.c',
  'op_times.c',
  'open_host.c',
  'run.c',
  'run_inputs.c',
  'run_outputs.c',
  'serve.c',
  'timing.c',
  'trace.c',
)

ophost_cli = executable(
  'ophost',
  cli_sources,
  'main.c',
  c_args: '-DPKG_CONFIG_FOLDER="@0@"'.format(libdir_from_tools / 'pkgconfig'), # from the program's
  dependencies: cli_deps,
  install: true,
  install_dir: command_install_dir,
  install_rpath: tool_rpath,
)

# A wheel has no place for these.
if not get_option('wheel') and meson.can_run_host_binaries()
  subdir('manual')
endif
