/* Choosing the engine, and saying what would allow more when one is refused. */
#pragma once

#include "capture/engine.h"

/* In the message of a refusal, this ends the cause and begins the remedy. */
#define ENGINE_REMEDY "; run "

/* Opens the sideband's rings, and creates the engine that the options ask for or that works. */
MUST_CHECK struct error *engine_choose(const struct engine_setting *setting,
				       struct engine **engine);

/* Takes an error from attaching to the target, and adds the remedy if it was a refusal. */
MUST_CHECK struct error *engine_explain_refusal(struct error *error);
