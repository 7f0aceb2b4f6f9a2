sources += files(
  'file.c',
  'jitdump.c',
  'log.c',
  'owner.c',
  'perf_map.c',
)
