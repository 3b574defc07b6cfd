# A program of its own, so that the other commands do not load an HTTP library. `ophost serve`
# finds it beside itself.
serve_request_sources = files('blocks.c', 'budget.c', 'datatypes.c', 'request.c', 'response.c')

microhttpd_dep = dependency('libmicrohttpd', version: '>=0.9.71', required: get_option('serve'))
if microhttpd_dep.found()
  executable(
    'ophost-serve',
    serve_request_sources,
    'batch_axis.c',
    'batch_tensors.c',
    'batching.c',
    'body.c',
    'buffer.c',
    'connections.c',
    'control.c',
    'crash.c',
    'exchange.c',
    'file_stamp.c',
    'http.c',
    'inference.c',
    'job.c',
    'listener.c',
    'log.c',
    'main.c',
    'metadata.c',
    'metrics.c',
    'model_config.c',
    'plugins.c',
    'reply.c',
    'repository.c',
    'routes.c',
    'sequence_state.c',
    'sequence_table.c',
    'sequences.c',
    'settings.c',
    'shutdown.c',
    'statistics.c',
    'traffic.c',
    'versions.c',
    'workers.c',
    dependencies: [common_dep, microhttpd_dep, threads_dep, dependency('zlib')],
    install: true,
    install_dir: command_install_dir,
    install_rpath: tool_rpath,
  )
endif
