# The command links the same core statically, so that it starts with one library less to load.
version_script = meson.current_source_dir() / 'libunspool.map'
libunspool = shared_library('unspool', 'shelf.c', 'stacks.c', 'unspool.c',
  version: meson.project_version(), c_args: strict, gnu_symbol_visibility: 'hidden',
  dependencies: core_dependency, link_args: '-Wl,--version-script=' + version_script,
  link_depends: version_script, install: true)

install_headers('../../include/unspool/unspool.h', '../../include/unspool/unspool.bpf.h',
  subdir: 'unspool')
# Naming the target would list the core's libraries, which no user of ours links.
import('pkgconfig').generate(name: 'libunspool', description: 'Whole stacks for BPF tools',
  libraries: ['-L${libdir}', '-lunspool'], requires: 'libbpf >= 1.1')
