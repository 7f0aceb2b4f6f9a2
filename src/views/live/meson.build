libraries += cc.find_library('ncursesw')
libraries += cc.find_library('tinfo', required: false)
sources += files(
  'draw.c',
  'history.c',
  'live.c',
  'tally.c',
  'terminal.c',
)
