# Each is NAME_fuzz.c; see ./run.
fuzzers = [
  'perf_map',
]

# The other builds list them too, for clang-tidy.
foreach name : fuzzers
  executable(name + '_fuzz', name + '_fuzz.c', build_by_default: false,
    link_args: '-fsanitize=fuzzer', dependencies: core_dependency)
endforeach
