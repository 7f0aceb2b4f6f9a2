/*
 * build: $CC -fno-builtin -Wl,-z,lazy -o $OUT $SRC
 * expect: main;outer;call_unbound
 * why: every call runs the dynamic linker's resolver, whose CFA is based on rbx, which its callees
 * save and reuse
 */
#include <link.h>

#include "case.h"

static void *volatile *slots;
static void *unbound[64];
static size_t slot_count;

/* Remember the jump slots as they are before the first library call. */
static void save_slots(void)
{
	for (const Elf64_Dyn *entry = _DYNAMIC; entry->d_tag != DT_NULL; entry++) {
		if (entry->d_tag == DT_PLTGOT)
			slots = (void **)entry->d_un.d_ptr + 3;
		if (entry->d_tag == DT_PLTRELSZ)
			slot_count = entry->d_un.d_val / sizeof(Elf64_Rela);
	}
	if (!slots || slot_count > sizeof unbound / sizeof unbound[0])
		exit(1);
	for (size_t i = 0; i < slot_count; i++)
		unbound[i] = slots[i];
}

FRAME void call_unbound(double seconds)
{
	FOR_CPU_SECONDS(seconds) {
		for (int round = 0; round < 2000; round++) {
			long value = labs(round);

			HOLD(value);
			for (size_t i = 0; i < slot_count; i++)
				slots[i] = unbound[i];
		}
	}
}

FRAME void outer(double seconds)
{
	call_unbound(seconds);
}

int main(int argc, char **argv)
{
	save_slots();
	outer(seconds_asked(argc, argv));
	return 0;
}
