# The man page and completion are made from the tables that --help prints.
write_manual = executable(
  'write-manual',
  'completion.c',
  'main.c',
  'man_page.c',
  '../../serve/base/settings.c',
  objects: ophost_cli.extract_objects(cli_sources),
  dependencies: cli_deps,
)

# Where the kernel places mappings very widely, a sanitized program cannot start as it is.
if get_option('b_sanitize') != 'none'
  subdir_done()
endif

foreach document : [
  ['man', 'ophost.1', get_option('mandir') / 'man1'],
  ['bash', 'ophost', get_option('datadir') / 'bash-completion/completions'],
  ['zsh', '_ophost', get_option('datadir') / 'zsh/site-functions'],
  ['fish', 'ophost.fish', get_option('datadir') / 'fish/vendor_completions.d'],
]
  custom_target(
    'manual-' + document[0],
    output: document[1],
    command: [write_manual, document[0]],
    capture: true,
    install: true,
    install_dir: document[2],
  )
endforeach
