# libcurl is loaded when it is needed, so only its headers are used here.
sources += files(
  'client.c',
  'ledger.c',
  'names.c',
  'requests.c',
  'series.c',
)
sources += custom_target('push-messages', input: 'pyroscope.proto',
  output: ['pyroscope.pb-c.c', 'pyroscope.pb-c.h'],
  command: [find_program('protoc-c'), '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@',
    '@INPUT@'])
