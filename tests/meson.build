cmocka_dep = dependency('cmocka')
subdir('sdk')
subdir('plugins/image')
