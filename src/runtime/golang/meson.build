sources += files('golang.c')
