/* Between rules and frames whose origin is a function's entry. */
#pragma once

#include "rows/code/frame.h"

/* The rule at a function's first instruction. */
struct rule rule_at_entry(const struct arch *arch);

uint32_t rule_flags_of_signing(enum signing signing);

void frame_at_entry(struct frame *frame, const struct arch *arch);

/* False for a rule of a kind that a frame cannot hold. */
bool frame_of_rule(struct frame *frame, const struct arch *arch, const struct rule *rule);

void frame_to_rule(const struct frame *frame, const struct arch *arch, struct rule *rule);

/* How far the CFA is above the stack pointer. False if that is not known. */
bool frame_height(const struct frame *frame, const struct arch *arch, int64_t *height);

/* Whether the return address is in the link register, and whether it is on the stack. */
bool frame_has_link(const struct frame *frame, const struct arch *arch);
bool frame_has_saved_link(const struct frame *frame, const struct arch *arch);

/* Whether the two cannot both describe one instruction. */
bool frame_contradicts(const struct frame *frame, const struct arch *arch, const struct rule *rule);

/* Whether the frame may be as it was when its function began. */
bool frame_is_at_top(const struct frame *frame, const struct arch *arch);
