sources += files(
  'error.c',
  'intern.c',
  'map.c',
  'open.c',
  'reader.c',
  'vector.c',
)
