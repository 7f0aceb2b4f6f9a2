/* Loading the BPF programs, set up for one recording. */
#pragma once

#include "capture/bpf/shared.h"
#include "capture/engine.h"

#include "capture/sampler.skel.h"

/* The fork and free programs are attached where the target needs them. */
MUST_CHECK struct error *programs_load(const struct engine_setting *setting,
				       struct sampler **programs);
