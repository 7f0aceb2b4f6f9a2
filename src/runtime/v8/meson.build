sources += files(
  'code.c',
  'functions.c',
  'heap.c',
  'maglev.c',
  'positions.c',
  'release.c',
  'v8.c',
)
