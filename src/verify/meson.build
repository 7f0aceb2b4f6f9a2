sources += files(
  'blame.c',
  'breakpoints.c',
  'findings.c',
  'judge.c',
  'memory.c',
  'methods.c',
  'model.c',
  'report.c',
  'stepper.c',
  'truth.c',
  'verify.c',
)
