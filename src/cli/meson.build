# The program links once it has a subcommand.
if import('fs').exists('report.c')
  cli_sources += files(
    'console.c',
    'main.c',
    'parse.c',
    'report.c',
  )
endif

# Likewise, `record` links once it has a recorder.
if import('fs').exists('../capture/recorder.c')
  strict += '-DHAVE_RECORDER'
  cli_sources += files(
    'record.c',
    'record/options.c',
    'record/outputs.c',
    'record/session.c',
    'record/stats.c',
    'record/summary.c',
    'record/targets.c',
  )
endif
