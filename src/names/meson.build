sources += files(
  'debug_store.c',
  'location.c',
)
