sources += files(
  'archive.c',
  'labels.c',
  'metrics.c',
  'store.c',
)
