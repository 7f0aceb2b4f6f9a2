/* Which capabilities a recording still needs once it is attached. See docs/privileges.md. */
#pragma once

#include "cli/record/session.h"

/* For capabilities_keep_only(). The session has its recorder. */
uint64_t rights_to_keep(const struct session *session);
