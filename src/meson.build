source_root = include_directories('.', '../include')
strict = ['-Wconversion', '-Wshadow', '-Wmissing-prototypes', '-Werror']

# Each has a step in walk/runtimes/NAME.h and a folder runtime/NAME/.
runtimes = [
  'cpython',
  'golang',
  'hotspot',
  'v8',
  'luajit',
]

# Each folder adds to these.
sources = []
libraries = []
cli_sources = []

subdir('base')
subdir('arch')
subdir('elf')
subdir('rows')
subdir('table')
subdir('walk')
subdir('process')
subdir('runtime')
subdir('symbols')
subdir('jit')
subdir('profile')
subdir('names')
subdir('capture')
subdir('attach')
subdir('audit')
subdir('verify')
subdir('views')
subdir('agent/push')
subdir('agent')
subdir('cli')

core = static_library('unspool-core', sources, c_args: strict,
  include_directories: source_root, dependencies: libraries)
core_dependency = declare_dependency(link_with: core, include_directories: source_root,
  dependencies: libraries)
