sources += files(
  'attach.c',
  'attributes.c',
  'convert.c',
  'headers.c',
  'layout.c',
  'movable.c',
  'prove.c',
  'replacement.c',
  'room.c',
  'write.c',
)
