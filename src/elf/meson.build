sources += files(
  'contents.c',
  'file.c',
)
libraries += dependency('zlib')
