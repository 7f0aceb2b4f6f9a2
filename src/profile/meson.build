sources += files(
  'folded_read.c',
  'gzip.c',
  'limits.c',
  'load.c',
  'merge.c',
  'pair_index.c',
  'pprof_kind.c',
  'pprof_order.c',
  'pprof_read.c',
  'pprof_write.c',
  'profile.c',
  'timeline.c',
  'wide.c',
)
sources += custom_target('pprof-messages', input: 'pprof.proto',
  output: ['pprof.pb-c.c', 'pprof.pb-c.h'],
  command: [find_program('protoc-c'), '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@',
    '@INPUT@'])
libraries += [dependency('libprotobuf-c'), dependency('zlib')]
