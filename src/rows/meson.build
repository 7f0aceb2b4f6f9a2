sources += files(
  'cfi/cfi.c',
  'cfi/entry.c',
  'cfi/expression.c',
  'cfi/locate.c',
  'cfi/machine.c',
  'cfi/operation.c',
  'cfi/reduce.c',
  'cfi/scan.c',
  'cfi/section.c',
  'describe.c',
  'gather.c',
  'rows.c',
)
