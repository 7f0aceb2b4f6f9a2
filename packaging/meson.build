bindir = get_option('prefix') / get_option('bindir')
configure_file(input: 'unspool-agent.service.in', output: 'unspool-agent.service',
  configuration: {'bindir': bindir.replace('%', '%%').replace(' ', '\\s')},
  install_dir: 'lib/systemd/system')

documents = get_option('datadir') / 'doc/unspool'
install_data('../README.md', '../CONTRIBUTING.md', '../LICENSE', install_dir: documents)
install_subdir('../docs', install_dir: documents)
install_subdir('../examples', install_dir: documents)

# The static program is made of the dynamic one's objects. Only the files that name UNSPOOL_STATIC
# are compiled again; the linker meets those first, and so leaves their twins in the archive.
static_variants = files(run_command('grep', '-rlw', '--include=*.c', 'UNSPOOL_STATIC',
  meson.project_source_root() / 'src', check: true).stdout().strip().split('\n'))
static_parts = [core_dependency.partial_dependency(compile_args: true, includes: true),
  declare_dependency(link_with: static_library('unspool-parts', build_by_default: false,
    objects: [unspool.extract_all_objects(recursive: false),
      core.extract_all_objects(recursive: false)]))]
# As a header, it holds the variants back until the generated headers exist.
core_is_built = custom_target(output: 'core_is_built.h', depends: core,
  command: ['touch', '@OUTPUT@'])

static_zydis = custom_target(output: 'zydis.o', console: true,
  command: [find_program('build-zydis'), '@OUTPUT@', cc.cmd_array()])

# glibc warns of each function that needs its shared libraries at run time, such as getpwuid().
static_link_arguments = ['-static-pie', '-Wl,--fatal-warnings,-z,now', '-lbpf', '-ldw', '-lelf',
  '-liberty', '-lprotobuf-c', '-lncursesw', '-ltinfo', '-ldeflate', '-lzstd', '-llzma', '-lz',
  '-lm']
