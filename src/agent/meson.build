sources += files(
  'archive.c',
  'ground.c',
  'labels.c',
  'metrics.c',
  'store.c',
)
