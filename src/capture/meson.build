libbpf = dependency('libbpf', version: '>= 1.1')
clang = find_program('clang')
bpftool = find_program('bpftool', dirs: ['/usr/sbin', '/sbin'])

# <linux/bpf.h> needs <asm/types.h>, which Debian keeps in a folder for each architecture.
multiarch = run_command(cc.cmd_array(), '-print-multiarch', check: false).stdout().strip()
bpf_arguments = [
  '-target', 'bpf', '-mcpu=v3', '-O2', '-g', '-ffreestanding',
  '-D__TARGET_ARCH_' + (host_machine.cpu_family() == 'aarch64' ? 'arm64' : 'x86'),
  '-I' + meson.project_source_root() / 'src', '-I' + meson.project_build_root() / 'src',
  '-I' + meson.project_source_root() / 'include',
  '-idirafter', libbpf.get_variable(pkgconfig: 'includedir'),
  '-idirafter', meson.get_external_property('sys_root', '') + '/usr/include' / multiarch,
  '-fdebug-prefix-map=' + meson.project_source_root() + '=.', '-fdebug-compilation-dir=.',
  '-Wall', '-Wextra', '-Wconversion', '-Werror',
]

bpf_objects = {
  'identity_program': ['bpf/identity.bpf.c', []],
  'probe_program': ['bpf/probe.bpf.c', []],
  'sampler': ['bpf/sampler.bpf.c', []],
}
subdir('tracers')
runtime_skeletons = ''
foreach runtime : runtimes
  bpf_objects += {runtime + '_program': ['bpf/runtime.bpf.c', [
    '-DTHIS_RUNTIME=RUNTIME_' + runtime, '-DTHIS_STEP=@0@_step'.format(runtime),
    '-DTHIS_HEADER="walk/runtimes/@0@.h"'.format(runtime)]]}
  runtime_skeletons += '#include "capture/@0@_program.skel.h"\n'.format(runtime)
endforeach
configure_file(input: '../lines.in', output: 'runtime_skeletons.h',
  configuration: {'lines': runtime_skeletons})

foreach name, recipe : bpf_objects
  compiled = custom_target(input: recipe[0], output: name + '.full.o', depfile: name + '.d',
    command: [clang, bpf_arguments, recipe[1], '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@',
      '-o', '@OUTPUT@'])
  # Linking keeps the BTF and drops the DWARF.
  linked = custom_target(input: compiled, output: name + '.bpf.o',
    command: [bpftool, 'gen', 'object', '@OUTPUT@', '@INPUT@'])
  sources += custom_target(input: linked, output: name + '.skel.h', capture: true,
    command: [bpftool, 'gen', 'skeleton', '@INPUT@', 'name', name])
endforeach

libraries += [libbpf, dependency('threads')]
sources += files(
  'attach.c',
  'changes.c',
  'choose.c',
  'cgroup_labels.c',
  'collector.c',
  'command_files.c',
  'cpu_watch.c',
  'event_group.c',
  'foresee.c',
  'intake.c',
  'jit_names.c',
  'jit_source.c',
  'kernel/branches.c',
  'kernel/engine.c',
  'kernel/introduce.c',
  'kernel/lanes.c',
  'kernel/objects.c',
  'kernel/pace.c',
  'kernel/programs.c',
  'kernel/records.c',
  'kernel/ring.c',
  'kernel/runtimes.c',
  'kernel/spaces.c',
  'kernel/tables.c',
  'kernel/usercopy.c',
  'kernel/walkers.c',
  'libraries.c',
  'kernel_code.c',
  'location_names.c',
  'locations.c',
  'managed.c',
  'probe.c',
  'probe_frames.c',
  'recorder.c',
  'recorder_setup.c',
  'renew.c',
  'sideband.c',
  'sideband_watch.c',
  'stack_cache.c',
  'stand_in.c',
  'tracer.c',
  'user/backlog.c',
  'user/engine.c',
  'user/events.c',
  'user/record.c',
  'user/threads.c',
)
