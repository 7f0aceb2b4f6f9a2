sources += files(
  'instances.c',
  'memory.c',
  'runtime.c',
)
foreach runtime : runtimes
  subdir(runtime)
endforeach
