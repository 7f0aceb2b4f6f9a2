/* Rules in the forms that a table stores. */
#pragma once

#include "table/format.h"

/* For PACKED_GENERAL, the caller adds the position of what general_rule_of() gives. */
uint64_t rule_pack(const struct rule *rule);

struct general_rule general_rule_of(const struct rule *rule);
