/* Reads folded stacks, `outermost;...;leaf count`, by the rules of docs/format.md. */
#pragma once

#include "profile/profile.h"

/* `text` is UTF-8, or any other extension of ASCII, with no byte order mark. */
MUST_CHECK struct error *folded_parse(struct bytes text, struct profile **profile);
