cmocka_dep = dependency('cmocka')
