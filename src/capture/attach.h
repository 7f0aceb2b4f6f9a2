/* Finding the tasks of a target that exist already, and following them from now on. */
#pragma once

#include "capture/engine.h"

MUST_CHECK struct error *attach_to_target(struct engine *engine);
