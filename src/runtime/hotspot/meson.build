sources += files(
  'hotspot.c',
  'methods.c',
  'scopes.c',
  'structs.c',
  'vm.c',
)
