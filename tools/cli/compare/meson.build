compare_sources = files(
  'closeness.c',
  'compare.c',
  'folder.c',
  'measure.c',
  'page.c',
  'pairs.c',
  'report.c',
  'report_json.c',
  'tiles.c',
)
