sources += files(
  'attach.c',
  'attributes.c',
  'convert.c',
  'headers.c',
  'in_place.c',
  'layout.c',
  'movable.c',
  'pool.c',
  'prove.c',
  'replacement.c',
  'room.c',
  'write.c',
)
