sources += files(
  'frames.c',
  'html.c',
  'html_tables.c',
)

subdir('page')
