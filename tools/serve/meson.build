# A program of its own, so that the other commands do not load an HTTP library. `ophost serve`
# finds it beside itself.
serve_request_sources = files(
  'base/blocks.c',
  'base/budget.c',
  'protocol/datatypes.c',
  'protocol/request.c',
  'protocol/response.c',
)

microhttpd_dep = dependency('libmicrohttpd', version: '>=0.9.71', required: get_option('serve'))
if microhttpd_dep.found()
  executable(
    'ophost-serve',
    serve_request_sources,
    'base/buffer.c',
    'base/log.c',
    'base/settings.c',
    'base/signal_stack.c',
    'crash.c',
    'http/connections.c',
    'http/http.c',
    'http/listener.c',
    'main.c',
    'models/batch_axis.c',
    'models/file_stamp.c',
    'models/model_config.c',
    'models/plugins.c',
    'models/repository.c',
    'models/sequence_state.c',
    'models/sequence_table.c',
    'models/statistics.c',
    'models/traffic.c',
    'models/versions.c',
    'models/workers.c',
    'protocol/body.c',
    'protocol/reply.c',
    'routes/batch_tensors.c',
    'routes/batching.c',
    'routes/control.c',
    'routes/exchange.c',
    'routes/inference.c',
    'routes/job.c',
    'routes/metadata.c',
    'routes/metrics.c',
    'routes/routes.c',
    'routes/sequences.c',
    'shutdown.c',
    dependencies: [common_dep, microhttpd_dep, threads_dep, dependency('zlib')],
    install: true,
    install_dir: command_install_dir,
    install_rpath: tool_rpath,
  )
endif
