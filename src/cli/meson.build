cli_sources += files(
  'console.c',
  'doctor.c',
  'main.c',
  'parse.c',
  'record.c',
  'record/options.c',
  'record/outputs.c',
  'record/session.c',
  'record/stats.c',
  'record/summary.c',
  'record/targets.c',
  'report.c',
)
