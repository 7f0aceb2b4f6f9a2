sources += files(
  'error.c',
  'intern.c',
  'map.c',
  'reader.c',
  'vector.c',
)
