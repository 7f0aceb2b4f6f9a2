# The program links once it has a subcommand.
if import('fs').exists('report.c')
  cli_sources += files(
    'console.c',
    'main.c',
    'parse.c',
    'report.c',
  )
endif
