sources += files(
  'code.c',
  'functions.c',
  'heap.c',
  'positions.c',
  'release.c',
  'v8.c',
)
