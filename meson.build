project('unspool', 'c', version: '0.1.0', license: 'MIT', meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'buildtype=debugoptimized', 'warning_level=2'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-DUNSPOOL_VERSION="@0@"'.format(meson.project_version()),
  language: 'c')

subdir('src')
subdir('src/library')
subdir('tests')
subdir('bench')

if cli_sources.length() > 0
  unspool = executable('unspool', cli_sources, c_args: strict, dependencies: core_dependency,
    install: true)
  subdir('manual')
  subdir('packaging')
  executable('unspool-static', static_variants, static_zydis, core_is_built,
    c_args: [strict, '-DUNSPOOL_STATIC'], dependencies: static_parts,
    link_args: static_link_arguments, build_by_default: get_option('static'),
    install: get_option('static'))
endif
