sources += files(
  'archive.c',
  'ground.c',
  'labels.c',
  'metrics.c',
  'push.c',
  'store.c',
)
