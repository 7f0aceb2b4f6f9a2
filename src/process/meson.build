sources += files(
  'code.c',
  'files.c',
  'identity.c',
  'image.c',
  'launch.c',
  'locate.c',
  'perf_ring.c',
  'processes.c',
  'procfs.c',
  'space.c',
)
