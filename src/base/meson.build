sources += files(
  'error.c',
  'intern.c',
  'map.c',
  'open.c',
  'reader.c',
  'text.c',
  'vector.c',
)
