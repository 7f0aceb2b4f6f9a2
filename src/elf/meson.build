sources += files(
  'contents.c',
  'debug_file.c',
  'dynamic.c',
  'file.c',
  'symbols.c',
)
libraries += [dependency('zlib'), dependency('libzstd')]
