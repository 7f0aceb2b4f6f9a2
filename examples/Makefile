# Builds against the installed libunspool. bpftool is often in /usr/sbin.
FLAGS = -O2 -g -Wall -Werror $(shell pkg-config --cflags libunspool)

whoopens: whoopens.c whoopens.h whoopens.skel.h
	$(CC) $(FLAGS) -o $@ $< $(shell pkg-config --libs libunspool)
whoopens.skel.h: whoopens.bpf.c whoopens.h
	clang -target bpf $(FLAGS) -idirafter /usr/include/$(shell $(CC) -dumpmachine) -c $<
	bpftool gen skeleton whoopens.bpf.o name whoopens >$@
