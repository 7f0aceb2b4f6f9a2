libraries += cc.find_library('Zydis', has_headers: 'Zydis/Zydis.h')
sources += files(
  'arch.c',
  'arm64/decode.c',
  'arm64/format.c',
  'arm64/idioms.c',
  'port.c',
  'x86_64/decode.c',
  'x86_64/idioms.c',
)
