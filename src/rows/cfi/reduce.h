/* Finding the simple rule, one that the kernel can walk, that means the same as an expression. */
#pragma once

#include "arch/arch.h"
#include "base/reader.h"
#include "rows/rule.h"

/* These return false, and leave the rule alone, if there is none. */
bool reduce_cfa_expression(struct bytes expression, const struct arch *arch, struct cfa_rule *rule);

/* If `gives_address`, the register is stored where the expression points. */
bool reduce_value_expression(struct bytes expression, const struct arch *arch, bool gives_address,
			     struct value_rule *rule);

bool reduce_to_constant(struct bytes expression, const struct arch *arch, uint64_t *constant);
