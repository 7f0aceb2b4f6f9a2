/* pprof files, plain and gzipped. */
#include "profiles.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	check_profile_file(data, size);
	return 0;
}
