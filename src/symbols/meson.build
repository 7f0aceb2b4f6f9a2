sources += files(
  'alias.c',
  'demangle.c',
  'functions.c',
  'kallsyms.c',
  'namer.c',
  'plt.c',
  'stub.c',
)
libraries += cc.find_library('iberty', has_headers: 'libiberty/demangle.h')
