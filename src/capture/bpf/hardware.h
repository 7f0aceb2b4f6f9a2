/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Sending what the CPU keeps of the calls, for a walk that is not whole. */
#pragma once

#include "capture/bpf/maps.h"

/* Only the sampler's kind of program may ask. For the others, the verifier drops the question. */
static __always_inline bool has_branches(void *context)
{
	return config.with_branches && !role.tracer &&
	       bpf_read_branch_records(context, NULL, 0, BPF_F_GET_BRANCH_RECORDS_SIZE) > 0;
}

static __always_inline void send_branches(void *context, const struct scratch *scratch)
{
	struct branches_record *record = bpf_ringbuf_reserve(&ring, sizeof *record, 0);
	long size;

	if (!record)
		return;
	record->header = scratch->preface.sample.header;
	record->header.kind = RECORD_BRANCHES;
	size = bpf_read_branch_records(context, record->branches, sizeof record->branches, 0);
	record->count = size > 0 ? (uint64_t)size / sizeof *record->branches : 0;
	bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
}

/* Hands a stuck walk to user space if there is something to bridge it with. Gives its status. */
static __always_inline uint32_t offer_hardware(void *context, struct scratch *scratch,
					       uint32_t status)
{
	bool is_stuck = walk_is_stuck(&scratch->walk, status);

	if (!is_stuck && status != WALK_DEFERRED && status != WALK_FOREIGN)
		return status;
	if (has_branches(context))
		send_branches(context, scratch);
	else if (!scratch->shadow_top)
		return status;
	/* User space takes the last step again. */
	scratch->walk.count -= is_stuck;
	return WALK_DEFERRED;
}
