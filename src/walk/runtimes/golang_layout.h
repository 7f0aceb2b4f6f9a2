/* What Go's step needs to know of a process. */
#pragma once

#include <stdint.h>

enum golang_function {
	GOLANG_SYSTEMSTACK,
	GOLANG_MORESTACK,
	GOLANG_ASMCGOCALL,
	GOLANG_EXECUTE,
	GOLANG_FUNCTIONS,
};

/* The start of a `g`, which the linker and runtime/cgo rely on too. */
enum {
	GOLANG_G_STACK_BOTTOM = 0,
	GOLANG_G_STACK_TOP = 8,
	GOLANG_G_M = 48,
	GOLANG_G_SAVED_SP = 56,
	GOLANG_G_SAVED_PC = 64,
};

/*
 * On arm64 Go's code has its `g` in a register. With cgo it is also the program's first
 * thread-local variable, unless its C has any that are initialised or specially aligned.
 */
enum {
	GOLANG_ARM64_G = 28,
	GOLANG_ARM64_TLS_G = 16,
};

struct golang_layout {
	struct {
		uint64_t start, size;
		uint64_t height; /* Of its frame on the goroutine's stack. */
	} functions[GOLANG_FUNCTIONS];
	uint64_t tls_g;		   /* From the thread pointer to the running `g`. */
	uint64_t m_curg;	   /* From an `m` to the goroutine that it works for. */
	uint64_t cgo_g, cgo_depth; /* From asmcgocall's stack pointer to where it saves those. */
	uint64_t g_saved_link;	   /* On arm64. */
};
