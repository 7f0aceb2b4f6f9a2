sources += files(
  'audit.c',
  'file.c',
  'frames.c',
  'json.c',
  'process.c',
  'table.c',
  'tally.c',
)
