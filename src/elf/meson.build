sources += files(
  'contents.c',
  'debug_file.c',
  'dynamic.c',
  'exports.c',
  'file.c',
  'symbols.c',
  'tree.c',
)
libraries += [dependency('zlib'), dependency('libdeflate'), dependency('libzstd')]
