/*
 * Maglev's code has no source positions. What it has inlined is known only where it can be
 * deoptimised, from the "translation" that says which frames to rebuild there.
 */
#pragma once

#include "runtime/v8/code.h"

/* Adds the frames at `offset`: an interrupted instruction, or else a return address. */
bool v8_name_maglev(struct v8_functions *functions, struct v8_heap *heap,
		    const struct v8_code *code, struct v8_place place,
		    const struct v8_function *outer, struct managed_names *names);
