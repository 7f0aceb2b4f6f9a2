sources += files(
  'instances.c',
  'runtime.c',
)
foreach runtime : runtimes
  subdir(runtime)
endforeach
