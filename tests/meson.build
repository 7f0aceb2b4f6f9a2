cmocka = dependency('cmocka', required: false)
libdw = dependency('libdw', required: false) # The oracle for ELF files and their rows.

# Each is tests/unit/NAME_test.c.
unit_tests = [
  'profile',
  'pprof_round_trip',
  'text',
  'attach',
  'base',
  'cfi_damage',
  'cfi_expression',
  'cfi_libdw',
  'cfi_section',
  'collector',
  'containers',
  'elf_file',
  'elf_tree',
  'ring',
  'rows',
  'sframe_read',
  'sframe_generate',
  'demangle',
  'derive',
  'arm64_code',
  'go_table',
  'history',
  'image',
  'jit',
  'last_seen',
  'memory',
  'kallsyms',
  'namer',
  'open',
  'plt',
  'read_ahead',
  'usercopy',
  'lanes',
  'hardware',
  'native',
  'space',
  'processes',
  'walk',
  'v8',
  'hotspot',
  'allowance',
  'table',
]

# bench/ uses this too.
tally = declare_dependency(include_directories: 'unit', link_with: static_library('tally',
  'unit/tally.c', c_args: strict, build_by_default: false, dependencies: core_dependency))

subdir('fuzz')

if cmocka.found()
  foreach name : unit_tests
    executable(name + '_test', 'unit' / name + '_test.c', build_by_default: false,
      dependencies: [core_dependency, cmocka, libdw, tally])
  endforeach
endif
