libraries += cc.find_library('Zydis', has_headers: 'Zydis/Zydis.h')
sources += files(
  'arch.c',
  'x86_64/decode.c',
  'x86_64/idioms.c',
)
