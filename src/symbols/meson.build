sources += files(
  'alias.c',
  'debuginfod.c',
  'demangle.c',
  'dwarf/copy.c',
  'dwarf/function_names.c',
  'dwarf/scopes.c',
  'dwarf/source.c',
  'dwarf/split.c',
  'functions.c',
  'go_names.c',
  'kallsyms.c',
  'mini_debug.c',
  'namer.c',
  'namer_job.c',
  'plt.c',
  'spans.c',
  'stub.c',
)
libraries += [dependency('libdw'), dependency('libelf'), dependency('liblzma')]
libraries += cc.find_library('iberty', has_headers: 'libiberty/demangle.h')
