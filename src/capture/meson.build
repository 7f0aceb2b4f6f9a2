libbpf = dependency('libbpf', version: '>= 1.1')
clang = find_program('clang')
bpftool = find_program('bpftool', dirs: ['/usr/sbin', '/sbin'])

# <linux/bpf.h> needs <asm/types.h>, which Debian keeps in a folder for each architecture.
multiarch = run_command(cc.cmd_array(), '-print-multiarch', check: false).stdout().strip()
bpf_arguments = [
  '-target', 'bpf', '-mcpu=v3', '-O2', '-g', '-ffreestanding', '-D__TARGET_ARCH_x86',
  '-I' + meson.project_source_root() / 'src',
  '-idirafter', libbpf.get_variable(pkgconfig: 'includedir'),
  '-idirafter', '/usr/include' / multiarch,
  '-fdebug-prefix-map=' + meson.project_source_root() + '=.', '-fdebug-compilation-dir=.',
  '-Wall', '-Wextra', '-Wconversion', '-Werror',
]

sampler_object = custom_target(input: 'bpf/sampler.bpf.c', output: 'sampler.full.o',
  depfile: 'sampler.d',
  command: [clang, bpf_arguments, '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'])
# Linking keeps the BTF and drops the DWARF.
sampler_linked = custom_target(input: sampler_object, output: 'sampler.bpf.o',
  command: [bpftool, 'gen', 'object', '@OUTPUT@', '@INPUT@'])
sampler_skeleton = custom_target(input: sampler_linked, output: 'sampler.skel.h', capture: true,
  command: [bpftool, 'gen', 'skeleton', '@INPUT@', 'name', 'sampler'])

libraries += [libbpf, dependency('threads')]
sources += sampler_skeleton
sources += files(
  'attach.c',
  'choose.c',
  'cgroup_labels.c',
  'collector.c',
  'event_group.c',
  'intake.c',
  'kernel/engine.c',
  'kernel/pace.c',
  'kernel/programs.c',
  'kernel/records.c',
  'kernel/ring.c',
  'kernel/spaces.c',
  'kernel/tables.c',
  'kernel/usercopy.c',
  'locations.c',
  'probe.c',
  'recorder.c',
  'sideband.c',
  'stand_in.c',
  'user/backlog.c',
  'user/engine.c',
  'user/events.c',
  'user/record.c',
  'user/threads.c',
)
