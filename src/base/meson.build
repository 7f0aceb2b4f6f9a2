sources += files(
  'capabilities.c',
  'error.c',
  'intern.c',
  'map.c',
  'open.c',
  'output.c',
  'reader.c',
  'spelling.c',
  'text.c',
  'thread.c',
  'vector.c',
)
