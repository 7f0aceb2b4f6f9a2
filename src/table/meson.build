sources += files(
  'pack.c',
  'table.c',
)
