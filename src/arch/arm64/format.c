/* A64 instructions for people: the word, and where it leads. */
#include <inttypes.h>
#include <stdio.h>

#include "arch/arm64/word.h"
#include "arch/port.h"

bool arm64_format(struct bytes code, uint64_t address, char *text, size_t size)
{
	struct instruction instruction;

	if (!arm64_decode(code, address, &instruction))
		return false;
	if (instruction.target)
		snprintf(text, size, "%s 0x%" PRIx64,
			 instruction.flow == FLOW_CALL	 ? "bl"
			 : instruction.flow == FLOW_JUMP ? "b"
							 : "b.cond",
			 instruction.target);
	else
		snprintf(text, size, ".inst 0x%08" PRIx32, word_at(code, 0));
	return true;
}
