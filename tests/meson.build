cmocka_dep = dependency('cmocka')
subdir('sdk')
