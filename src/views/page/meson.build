# Scripts share one scope and run in this order.
page_files = files(
  'page.html',
  'theme.css',
  'chrome.css',
  'views.css',
  'dom.js',
  'format.js',
  'profile.js',
  'weights.js',
  'tree.js',
  'layout.js',
  'palette.js',
  'painter.js',
  'graph.js',
  'tooltip.js',
  'table.js',
  'search.js',
  'filter.js',
  'summary.js',
  'breadcrumbs.js',
  'address.js',
  'app.js',
  'keys.js',
  'main.js',
)

sources += custom_target('page', input: page_files, output: 'page.c',
  command: [find_program('embed.py'), '@OUTPUT@', '@INPUT@'])
