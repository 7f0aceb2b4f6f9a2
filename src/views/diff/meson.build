libraries += cc.find_library('m')
sources += files(
  'diff.c',
  'noise.c',
  'write.c',
)
