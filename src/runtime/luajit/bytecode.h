/* What a prototype's bytecode and debug information say about one of its instructions. */
#pragma once

#include "runtime/luajit/prototypes.h"

/* 0 if unknown. */
uint32_t lua_line_at(const struct lua_prototype *prototype, uint32_t position);

/*
 * Lua functions have no names. This gives that of the variable, field or metamethod through which
 * the instruction makes its call, as a traceback would, or NULL.
 */
const char *lua_callee_at(const struct lua_prototype *prototype, uint32_t position);

/* The name of the variable or field that the function's definition assigns it to, or NULL. */
const char *lua_defined_name(const struct lua_prototype *prototype);
