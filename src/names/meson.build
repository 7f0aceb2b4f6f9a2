sources += files(
  'debug_store.c',
  'forms.c',
  'location.c',
  'missing.c',
  'resolve.c',
)
