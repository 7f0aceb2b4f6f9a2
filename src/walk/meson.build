sources += files(
  'bridge.c',
  'calls.c',
  'host.c',
  'outcome.c',
  'reach.c',
)

runtime_list = ''
runtime_steps = ''
foreach runtime : runtimes
  runtime_list += ' X(@0@)'.format(runtime)
  runtime_steps += '#include "walk/runtimes/@0@.h"\n'.format(runtime)
endforeach
configure_file(input: 'runtime_ids.h.in', output: 'runtime_ids.h',
  configuration: {'list': runtime_list})
configure_file(input: '../lines.in', output: 'runtime_steps.h',
  configuration: {'lines': runtime_steps})
