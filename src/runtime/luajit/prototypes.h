/* Copies of Lua functions' prototypes, which outlast the collector and the process. */
#pragma once

#include "base/intern.h"
#include "runtime/memory.h"
#include "walk/runtimes/luajit_layout.h"

enum {
	LUA_LONGEST_NAME = 255
};

struct lua_prototype {
	uint64_t address;
	struct luajit_prototype header;
	uint8_t *bytes;	      /* All `header.size` of them, and a NUL. */
	const char *chunk;    /* Without its mark of kind. */
	const char **strings; /* By constant; NULL for other objects. */
	/* The function whose text holds this one's, once it is read, and its constant for it. */
	const struct lua_prototype *parent;
	uint32_t constant;
};

/* All zero is empty. */
struct lua_prototypes {
	struct map by_identity;
	struct intern texts;
	size_t bytes;
};

void lua_prototypes_deinit(struct lua_prototypes *prototypes);

/* Forgets them all, if they have grown too many. */
void lua_prototypes_trim(struct lua_prototypes *prototypes);

/*
 * NULL if it has not been read before, and what is at `address` no longer has that stamp. The
 * functions that it defines are read with it.
 */
const struct lua_prototype *lua_prototypes_find(struct lua_prototypes *prototypes,
						struct memory *memory, uint64_t address,
						uint64_t stamp);
