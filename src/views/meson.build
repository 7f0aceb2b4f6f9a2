sources += files(
  'annotate/annotate.c',
  'annotate/choose.c',
  'annotate/instructions.c',
  'annotate/lines.c',
  'annotate/source_file.c',
  'annotate/subject.c',
  'call_tree.c',
  'svg.c',
  'filter.c',
  'speedscope.c',
  'tree.c',
  'folded.c',
  'frames.c',
  'top.c',
  'view.c',
  'html.c',
  'html_tables.c',
)

subdir('diff')
subdir('live')
subdir('page')
