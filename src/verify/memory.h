/* A stepped process's mappings, code and stack, read with as few system calls as will do. */
#pragma once

#include "arch/instruction.h"
#include "process/code.h"
#include "verify/machine.h"

enum {
	STACK_WINDOW = 128 << 10,
	DECODED_INSTRUCTIONS = 4096,
};

struct code_memory {
	struct process_view view;
	struct map pages; /* Of files' code, by address. Other code can change at any time. */
};

void code_memory_deinit(struct code_memory *memory);
/* Reads the mappings again. */
MUST_CHECK struct error *code_memory_refresh(struct code_memory *memory);
/* Whether a system call that has just been made may have changed what code there is. */
bool code_memory_is_changed_by(const struct code_memory *memory, const struct system_call *call);
size_t code_memory_read(struct code_memory *memory, uint64_t address, void *into, size_t size);

/* All zero is empty. */
struct decoder {
	struct decoded {
		struct instruction instruction;
		uint8_t bytes[LONGEST_INSTRUCTION];
	} recent[DECODED_INSTRUCTIONS];
};

/* What cannot be decoded has a length of 0. */
struct instruction decoder_read(struct decoder *decoder, struct code_memory *memory,
				uint64_t address);

/* The stack of a thread, for as long as it stays stopped. */
struct stack_memory {
	pid_t task;
	uint64_t top; /* Where reading ahead stops being of use. */
	uint64_t start;
	size_t size;
	uint8_t bytes[STACK_WINDOW];
};

void stack_memory_begin(struct stack_memory *memory, pid_t task, uint64_t top);
size_t stack_memory_read(struct stack_memory *memory, uint64_t address, void *into, size_t size);
