/* What the code above this folder needs to know of an architecture, for files of any host. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Registers go by their DWARF numbers everywhere. */
struct arch {
	const char *name;
	uint16_t elf_machine;
	uint8_t register_count; /* General registers, the stack pointer among them. */
	uint8_t sp, fp;
	uint8_t ra_column;   /* Where CFI usually keeps the return address. */
	bool has_link;	     /* A call leaves its return address in that register, */
	uint8_t call_pushes; /* or else pushes this many bytes. */
	uint8_t instruction_alignment;
	uint32_t callee_saved;		   /* A bit for each register. */
	const char *const *register_names; /* `register_count` of them. */
};

extern const struct arch arch_x86_64, arch_arm64;

/* NULL for a machine that unspool does not know. */
const struct arch *arch_of_elf_machine(uint16_t machine);
const struct arch *arch_of_host(void);
