# The Python tests here compile these as users would. Building them here too gives them the
# project's warnings and clang-tidy.
foreach name : ['halve', 'counter']
  shared_module(name, '../../sdk/examples' / name + '.c', dependencies: sdk_dep, kwargs: plugin_kwargs)
endforeach
shared_module('probe', '../tools/probe.c', dependencies: sdk_dep, kwargs: plugin_kwargs)
executable('embed', '../../host/examples/embed.c', dependencies: ophost_dep)
executable('feed_back', 'feed_back.c', dependencies: ophost_dep)

if add_languages('cpp', native: false, required: false)
  shared_module('parse', '../../sdk/examples/parse.cc', dependencies: sdk_dep, kwargs: plugin_kwargs)
  shared_module('throwing', 'throwing.cc', dependencies: sdk_dep, kwargs: plugin_kwargs)
endif
