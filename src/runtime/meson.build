sources += files(
  'instances.c',
  'last_seen.c',
  'memory.c',
  'runtime.c',
)
foreach runtime : runtimes
  subdir(runtime)
endforeach
