sources += files(
  'bytecode.c',
  'interpreter.c',
  'luajit.c',
  'prototypes.c',
)
