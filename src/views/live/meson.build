sources += files(
  'history.c',
  'tally.c',
)
