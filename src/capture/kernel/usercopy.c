#include "capture/kernel/usercopy.h"

#include <errno.h>
#include <string.h>

#include "base/cleanup.h"
#include "process/procfs.h"

bool usercopy_may_deadlock(const char *release, const char *version)
{
	const char *debian = strstr(version, "Debian ");
	char *rest = (char *)(debian ? debian + strlen("Debian ") : release);
	unsigned long parts[3] = { 0 };

	for (int i = 0; i < 3; i++, rest++) {
		parts[i] = strtoul(rest, &rest, 10);
		if (*rest != '.')
			break;
	}
	switch (parts[0] * 100 + parts[1]) {
	case 519:
	case 600:
	case 602:
		return true;
	case 601:
		return parts[2] < 36;
	case 603:
		return parts[2] < 10;
	default:
		return false;
	}
}

struct error *usercopy_find_lock(const char *kallsyms_path, uint64_t *lock)
{
	AUTO_FREE char *symbols = NULL;
	const char *line;

	*lock = 0;
	TRY(proc_read(&symbols, "%s", kallsyms_path));
	if (!strstr(symbols, " __check_object_size\n"))
		return NULL; /* Usercopy is not hardened. */
	line = strstr(symbols, " vmap_area_lock\n");
	while (line && line > symbols && line[-1] != '\n')
		line--;
	*lock = line ? strtoull(line, NULL, 16) : 0;
	if (*lock)
		return NULL;
	return error_with_code(ENOTSUP, "this kernel can deadlock when BPF reads a stack, and does "
					"not show the lock; Linux 6.1.36 and 6.4 have the fix");
}
