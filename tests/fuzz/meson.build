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
