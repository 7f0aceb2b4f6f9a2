sources += files(
  'audit.c',
  'file.c',
  'frames.c',
  'json.c',
  'process.c',
  'shadow.c',
  'table.c',
  'tally.c',
)
