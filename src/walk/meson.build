sources += files(
  'outcome.c',
)
