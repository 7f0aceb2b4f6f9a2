/* Folded stacks, in each encoding. Only the seeds differ from those of pprof_fuzz.c. */
#include "profiles.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	check_profile_file(data, size);
	return 0;
}
