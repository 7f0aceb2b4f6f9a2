/* Puts a finding into words, while its process is still there to be read. */
#pragma once

#include "verify/methods.h"

/* Fills in the address and the texts, for the frame of `walked` at the finding's depth. */
MUST_CHECK struct error *blame_describe(struct methods *methods, struct code_memory *code,
					const struct walked *walked, struct findings *findings,
					struct finding *finding);
