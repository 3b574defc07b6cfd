# The Python tests here compile these as users would. Building them here too gives them the
# project's warnings and clang-tidy.
foreach name : ['halve', 'counter']
  shared_module(name, '../../sdk/examples' / name + '.c', dependencies: sdk_dep, kwargs: plugin_kwargs)
endforeach
shared_module('rms_norm', '../../sdk/examples/rms_norm.c', dependencies: [sdk_dep, math_dep], kwargs: plugin_kwargs)
shared_module('is_json', '../../sdk/examples/is_json.c', dependencies: [sdk_dep, yajl_dep], kwargs: plugin_kwargs)
shared_module('probe', '../tools/probe.c', dependencies: sdk_dep, kwargs: plugin_kwargs)
vocab_example = meson.project_source_root() / 'sdk/examples/vocab'
vocab_plugin = shared_module('vocab', vocab_example / 'vocab.c', dependencies: sdk_dep, kwargs: plugin_kwargs)
test(
  'vocab',
  executable(
    'test_vocab',
    vocab_example / 'test_vocab.c',
    c_args: ['-DPLUGIN="@0@"'.format(vocab_plugin.full_path()), '-DMODEL="@0@/vocab.onnxtxt"'.format(vocab_example)],
    dependencies: [ophost_dep, cmocka_dep],
  ),
  depends: vocab_plugin,
)
executable('embed', '../../host/examples/embed.c', dependencies: ophost_dep)
executable('feed_back', 'feed_back.c', dependencies: ophost_dep)

if add_languages('cpp', native: false, required: false)
  shared_module('parse', '../../sdk/examples/parse.cc', dependencies: sdk_dep, kwargs: plugin_kwargs)
  shared_module('throwing', 'throwing.cc', dependencies: sdk_dep, kwargs: plugin_kwargs)
endif
