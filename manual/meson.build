# These come from the program's own --help, so a cross build that cannot run it goes without.
if meson.can_run_host_binaries() and not get_option('b_sanitize').contains('address')
  data = get_option('datadir')
  custom_target('manual', output: ['unspool.1', 'unspool.bash', '_unspool'],
    command: [find_program('generate.py'), unspool, meson.project_version(), '@OUTPUT@'],
    depend_files: files('commands.py', 'man.py', 'shells.py', 'unspool.1.in', 'bash.in', 'zsh.in'),
    env: {'PYTHONDONTWRITEBYTECODE': '1'}, build_by_default: true, install: true,
    install_dir: [get_option('mandir') / 'man1', data / 'bash-completion/completions',
      data / 'zsh/site-functions'])
endif
