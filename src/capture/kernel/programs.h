/* Loading the BPF programs, set up for one recording. */
#pragma once

#include "capture/bpf/shared.h"
#include "capture/engine.h"

/* bpftool writes this header. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wsign-conversion"
#include "capture/sampler.skel.h"
#pragma GCC diagnostic pop

/* The fork and free programs are attached where the target needs them. */
MUST_CHECK struct error *programs_load(const struct engine_setting *setting,
				       struct sampler **programs);

ERROR_MAKER struct error *programs_load_failure(int code);

/*
 * libbpf prints its own account of a failure, the verifier's log included. This stops that to the
 * end of the scope, unless UNSPOOL_DEBUG is set. The printer is global, and may be a host's.
 */
#define SILENCE_LIBBPF()                                                                       \
	__attribute__((cleanup(programs_restore_libbpf), unused)) libbpf_print_fn_t printer_ = \
		programs_silence_libbpf()

libbpf_print_fn_t programs_silence_libbpf(void);

static inline void programs_restore_libbpf(const libbpf_print_fn_t *printer)
{
	libbpf_set_print(*printer);
}
