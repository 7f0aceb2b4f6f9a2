sources += files(
  'launch.c',
)
