#include "capture/kernel_code.h"

#include <bpf/bpf.h>
#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/hash.h"

/* Of each line, the name and the address. The counts of users between them keep changing. */
static uint64_t hash_modules(void)
{
	FILE *modules = fopen("/proc/modules", "re");
	AUTO_FREE char *line = NULL;
	uint64_t hash = 0;
	size_t room = 0;

	if (!modules)
		return 0;
	while (getline(&line, &room, modules) > 0) {
		const char *address = strstr(line, " 0x") ?: "";

		hash = hash_mix(hash, hash_bytes(line, strcspn(line, " ")));
		hash = hash_mix(hash, hash_bytes(address, strlen(address)));
	}
	fclose(modules);
	return hash;
}

uint64_t kernel_code_stamp(void)
{
	uint64_t stamp = hash_modules();

	for (uint32_t id = 0; !bpf_prog_get_next_id(id, &id);)
		stamp = hash_mix(stamp, id);
	return stamp;
}
