#include "arch/port.h"

bool instruction_decode(const struct arch *arch, struct bytes code, uint64_t address,
			struct instruction *instruction)
{
	if (arch == &arch_arm64)
		return arm64_decode(code, address, instruction);
	return arch == &arch_x86_64 && x86_64_decode(code, address, instruction);
}

bool instruction_format(const struct arch *arch, struct bytes code, uint64_t address, char *text,
			size_t size)
{
	if (arch == &arch_arm64)
		return arm64_format(code, address, text, size);
	return arch == &arch_x86_64 && x86_64_format(code, address, text, size);
}

static const struct idioms *idioms_of(const struct arch *arch)
{
	return arch == &arch_arm64 ? &arm64_idioms : &x86_64_idioms;
}

bool idiom_is_entry_stub(const struct arch *arch, struct bytes code)
{
	return arch && idioms_of(arch)->is_entry_stub(code);
}

size_t idiom_signal_trampoline(const struct arch *arch, struct bytes code)
{
	return arch ? idioms_of(arch)->signal_trampoline(code) : 0;
}

int32_t idiom_signal_slot(const struct arch *arch, unsigned number)
{
	return idioms_of(arch)->signal_slot(number);
}

bool idiom_is_in_plt(const struct arch *arch, struct bytes code, int32_t *height)
{
	return idioms_of(arch)->is_in_plt(code, height);
}

unsigned idiom_probe_register(const struct arch *arch)
{
	return idioms_of(arch)->probe_register;
}

struct clone_convention idiom_clone(const struct arch *arch)
{
	return idioms_of(arch)->clone;
}
