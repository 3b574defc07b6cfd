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
  'commands.c',
  'inspect/inspect.c',
  'inspect/inspect_dot.c',
  'inspect/inspect_model.c',
  'inspect/inspect_plugin.c',
  'inspect/inspect_steps.c',
  'new.c',
  'open_host.c',
  'run/bench.c',
  'run/bench_report.c',
  'run/interrupt.c',
  'run/job.c',
  'run/npz.c',
  'run/op_graph.c',
  'run/op_inputs.c',
  'run/op_node.c',
  'run/op_times.c',
  'run/run.c',
  'run/run_inputs.c',
  'run/run_outputs.c',
  'run/timing.c',
  'run/trace.c',
  'serve.c',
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
