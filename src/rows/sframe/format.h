/* The constants of SFrame, versions 1 to 3. An FDE describes a function, and an FRE is one row. */
#pragma once

#include <elf.h>

#ifndef SHT_GNU_SFRAME
#define SHT_GNU_SFRAME 0x6ffffff4
#endif
#ifndef PT_GNU_SFRAME
#define PT_GNU_SFRAME 0x6474e554
#endif

#define SFRAME_SECTION_NAME ".sframe"

enum {
	SFRAME_MAGIC = 0xdee2,
	SFRAME_ALIGNMENT = 8,
	SFRAME_HEADER_SIZE = 28,
	SFRAME_V1_FDE_SIZE = 17,
	SFRAME_V2_FDE_SIZE = 20,
	SFRAME_V3_FDE_SIZE = 16,
	/* In version 3, before a function's rows: their count, info, info2 and the repeat size. */
	SFRAME_V3_ATTRIBUTE_SIZE = 5,
	SFRAME_V3_ROWS_MAX = 0xffff,
	SFRAME_X86_64_RA_OFFSET = -8,
	SFRAME_PLT_ENTRY_SIZE = 16,
};

enum sframe_flag {
	SFRAME_SORTED = 1,
	SFRAME_FRAME_POINTER = 2, /* Every function keeps one. Not in version 3. */
	SFRAME_PCREL = 4, /* A function's start counts from its own field. Not in version 1. */
};

enum sframe_abi {
	SFRAME_ABI_AARCH64_BIG = 1,
	SFRAME_ABI_AARCH64 = 2,
	SFRAME_ABI_X86_64 = 3,
	SFRAME_ABI_S390X = 4,
};

/* A width code of 0, 1 or 2 means 1, 2 or 4 bytes. */
enum {
	SFRAME_WIDTH_CODE_MAX = 2
};

/* An FDE's info byte. */
enum {
	SFRAME_FDE_WIDTH_MASK = 0x0f, /* The width code of its rows' starts. */
	SFRAME_FDE_REPEATS = 0x10,    /* PCMASK: the rows describe a block that repeats. */
	SFRAME_FDE_KEY_B = 0x20,
	SFRAME_FDE_SIGNAL = 0x80, /* Version 3. */
};

/* Its info2 byte, in version 3. */
enum {
	SFRAME_FDE_TYPE_MASK = 0x1f,
	SFRAME_FDE_DEFAULT = 0,
	SFRAME_FDE_FLEXIBLE = 1,
};

/* A row's info byte. A row of no words is an outermost frame. */
enum {
	SFRAME_ROW_FROM_SP = 0x01, /* Otherwise from the frame pointer. 0 in a flexible row. */
	SFRAME_ROW_COUNT_SHIFT = 1,
	SFRAME_ROW_COUNT_MASK = 0x0f,
	SFRAME_ROW_WIDTH_SHIFT = 5,
	SFRAME_ROW_WIDTH_MASK = 0x03,
	SFRAME_ROW_RA_SIGNED = 0x80,
};

/* The unsigned word before each offset in a flexible row. */
enum {
	SFRAME_CONTROL_PADDING = 0,  /* With no offset: the return address has its default rule. */
	SFRAME_CONTROL_REGISTER = 1, /* The base is a register, and not the CFA. */
	SFRAME_CONTROL_LOAD = 2,
	SFRAME_CONTROL_RESERVED = 4,
	SFRAME_CONTROL_REGISTER_SHIFT = 3,
};
