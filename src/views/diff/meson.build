libraries += cc.find_library('m')
sources += files(
  'align.c',
  'diff.c',
  'noise.c',
  'write.c',
)
