sources += files(
  'arm64.c',
  'bytecode.c',
  'interpreter.c',
  'luajit.c',
  'prototypes.c',
  'x86_64.c',
)
