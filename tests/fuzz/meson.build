# Each is NAME_fuzz.c; see ./run.
fuzzers = [
  'attach',
  'cfi',
  'code',
  'expression',
  'go_table',
  'sframe',
  'folded',
  'jitdump',
  'perf_map',
  'pprof',
  'text',
]
sframe_listings = files('../../src/cli/sframe/listing_json.c', '../../src/cli/sframe/listing_text.c')

# The other builds list them too, for clang-tidy.
foreach name : fuzzers
  executable(name + '_fuzz', name + '_fuzz.c', name == 'sframe' ? sframe_listings : [],
    build_by_default: false,
    link_args: '-fsanitize=fuzzer', dependencies: core_dependency)
endforeach

# Those of the runtimes read a made-up process and its file, in place of these functions.
fake_process = static_library('fake-process', 'fake_process.c', 'fake_run.c',
  build_by_default: false, dependencies: core_dependency)
foreach name, replaced : {
  'cpython': ['cfi_read_functions'],
  'golang': ['go_module_read'],
  'hotspot': [],
  'luajit': ['cfi_locate_eh_frame'],
  'v8': [],
}
  link_args = ['-fsanitize=fuzzer']
  foreach function : ['runtime_read', 'elf_read_address', 'elf_find_export'] + replaced
    link_args += '-Wl,--wrap=' + function
  endforeach
  executable(name + '_fuzz', name + '_fuzz.c', build_by_default: false, link_args: link_args,
    link_whole: fake_process, dependencies: core_dependency)
endforeach
