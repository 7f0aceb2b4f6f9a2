# bench/run builds these as it needs them.

foreach name : ['derived_rows', 'make_table']
  executable(name, 'programs' / name + '.c', c_args: strict, build_by_default: false,
    dependencies: [core_dependency, tally])
endforeach

foreach name, flags : {
  'chain': ['-fomit-frame-pointer'],
  'chain_with_frame_pointers': ['-fno-omit-frame-pointer', '-mno-omit-leaf-frame-pointer'],
}
  executable(name, 'programs/chain.c', c_args: strict + flags, build_by_default: false)
endforeach

executable('churn', 'programs/churn.c', c_args: strict, build_by_default: false,
  dependencies: dependency('threads'))

executable('frame_pointer_profiler', 'programs/frame_pointer_profiler.c', c_args: strict,
  build_by_default: false, dependencies: [core_dependency, dependency('libbpf')])

# Debian keeps <asm/types.h> in a folder of the host's, where clang does not look for BPF.
multiarch = run_command(cc, '-print-multiarch', check: false).stdout().strip()
custom_target(input: 'programs/frame_pointer.bpf.c', output: 'frame_pointer.bpf.o',
  depend_files: 'programs/frame_pointer.h', build_by_default: false,
  command: [find_program('clang'), '-target', 'bpf', '-O2', '-g', '-Wall', '-Werror',
    '-idirafter', '/usr/include' / multiarch, '-c', '@INPUT@', '-o', '@OUTPUT@'])
