sources += files(
  'host.c',
  'outcome.c',
)
