/*
 * A64 instructions for people, as GNU's tools write them. Branches, loads, stores and common
 * arithmetic are spelled out; the rest are shown as their words.
 */
#include <inttypes.h>
#include <stdio.h>

#include "arch/arm64/word.h"
#include "arch/port.h"
#include "base/numbers.h"

/*
 * In `text`, `$` and a letter stand for a field. A register is a kind and a field:
 *
 *   Kinds    r: as wide as bit 31 says; s: the same, and 31 is sp; x; w; b: x or sp;
 *            f: floating-point; t: of a load or store; u: of an ordered one; p: of a pair
 *   Fields   d: bits 0-4; n: 5-9; a: 10-14; m: 16-20
 */
struct form {
	uint32_t mask, value;
	const char *text;
};

/* The first that matches is used, so aliases come first. */
static const struct form forms[] = {
	{ 0xfc000000, 0x14000000, "b $T" },
	{ 0xfc000000, 0x94000000, "bl $T" },
	{ 0xff000010, 0x54000000, "b.$B $T" },
	{ 0x7f000000, 0x34000000, "cbz $rd, $T" },
	{ 0x7f000000, 0x35000000, "cbnz $rd, $T" },
	{ 0x7f000000, 0x36000000, "tbz $rd, $K, $T" },
	{ 0x7f000000, 0x37000000, "tbnz $rd, $K, $T" },
	{ 0xfffffc1f, 0xd61f0000, "br $xn" },
	{ 0xfffffc1f, 0xd63f0000, "blr $xn" },
	{ 0xffffffff, 0xd65f03c0, "ret" },
	{ 0xfffffc1f, 0xd65f0000, "ret $xn" },
	{ 0xffffffff, 0xd65f0bff, "retaa" },
	{ 0xffffffff, 0xd65f0fff, "retab" },
	{ 0xffffffff, WORD_NOP, "nop" },
	{ 0xffffffff, WORD_BTI_C, "bti c" },
	{ 0xffffffff, 0xd503249f, "bti j" },
	{ 0xffffffff, 0xd503233f, "paciasp" },
	{ 0xffffffff, 0xd50323bf, "autiasp" },
	{ 0xffffffff, 0xd503237f, "pacibsp" },
	{ 0xffffffff, 0xd50323ff, "autibsp" },
	{ 0xffffffff, 0xd5033bbf, "dmb ish" },
	{ 0xffffffff, 0xd50339bf, "dmb ishld" },
	{ 0xffffffff, 0xd5033fdf, "isb" },
	{ 0xffffffe0, 0xd53bd040, "mrs $xd, tpidr_el0" },
	{ 0xffe0001f, 0xd4000001, "svc $H" },
	{ 0xffe0001f, 0xd4200000, "brk $H" },

	{ 0x9f000000, 0x10000000, "adr $xd, $A" },
	{ 0x9f000000, 0x90000000, "adrp $xd, $A" },
	{ 0x7fffffe0, 0x110003e0, "mov $sd, $sn" },
	{ 0x7ffffc1f, 0x1100001f, "mov $sd, $sn" },
	{ 0x7f80001f, 0x7100001f, "cmp $sn, $I" },
	{ 0x7f80001f, 0x3100001f, "cmn $sn, $I" },
	{ 0x3f800000, 0x11000000, "$+ $sd, $sn, $I" },
	{ 0x3f800000, 0x31000000, "$+s $rd, $sn, $I" },
	{ 0x7f80001f, 0x7200001f, "tst $rn, $M" },
	{ 0x7f8003e0, 0x320003e0, "mov $sd, $M" },
	{ 0x7f800000, 0x72000000, "ands $rd, $rn, $M" },
	{ 0x1f800000, 0x12000000, "$& $sd, $rn, $M" },
	{ 0x7f800000, 0x72800000, "movk $rd, $H$h" },
	{ 0x3f800000, 0x12800000, "mov $rd, $W" },
	{ 0xfffffc00, 0x93407c00, "sxtw $xd, $wn" },
	{ 0xffc0fc00, 0x9340fc00, "asr $rd, $rn, $R" },
	{ 0xffc0fc00, 0x13007c00, "asr $rd, $rn, $R" },
	{ 0xffc0fc00, 0xd340fc00, "lsr $rd, $rn, $R" },
	{ 0xffc0fc00, 0x53007c00, "lsr $rd, $rn, $R" },
	{ 0x3f800000, 0x13000000, "$F" },

	{ 0x7fe0ffe0, 0x2a0003e0, "mov $rd, $rm" },
	{ 0x7f2003e0, 0x2a2003e0, "mvn $rd, $rm$S" },
	{ 0x7f20001f, 0x6a00001f, "tst $rn, $rm$S" },
	{ 0x1f000000, 0x0a000000, "$& $rd, $rn, $rm$S" },
	{ 0x7f20001f, 0x6b00001f, "cmp $rn, $rm$S" },
	{ 0x7f2003e0, 0x4b0003e0, "neg $rd, $rm$S" },
	{ 0x3f200000, 0x0b000000, "$+ $rd, $rn, $rm$S" },
	{ 0x3f200000, 0x2b000000, "$+s $rd, $rn, $rm$S" },
	{ 0x7fe0001f, 0x6b20001f, "cmp $sn, $E" },
	{ 0x3fe00000, 0x0b200000, "$+ $sd, $sn, $E" },
	{ 0x7fe00c10, 0x7a400000, "ccmp $rn, $rm, $N, $C" },
	{ 0x7fe00c10, 0x7a400800, "ccmp $rn, $5, $N, $C" },
	{ 0x7fff0fe0, 0x1a9f07e0, "cset $rd, $c" },
	{ 0x7fe00c00, 0x1a800000, "csel $rd, $rn, $rm, $C" },
	{ 0x7fe00c00, 0x1a800400, "csinc $rd, $rn, $rm, $C" },
	{ 0x7fe00c00, 0x5a800000, "csinv $rd, $rn, $rm, $C" },
	{ 0x7fe00c00, 0x5a800400, "csneg $rd, $rn, $rm, $C" },
	{ 0x7fe0fc00, 0x1ac00800, "udiv $rd, $rn, $rm" },
	{ 0x7fe0fc00, 0x1ac00c00, "sdiv $rd, $rn, $rm" },
	{ 0x7fe0fc00, 0x1ac02000, "lsl $rd, $rn, $rm" },
	{ 0x7fe0fc00, 0x1ac02400, "lsr $rd, $rn, $rm" },
	{ 0x7fe0fc00, 0x1ac02800, "asr $rd, $rn, $rm" },
	{ 0x7ffffc00, 0x5ac01000, "clz $rd, $rn" },
	{ 0x7fe0fc00, 0x1b007c00, "mul $rd, $rn, $rm" },
	{ 0x7fe08000, 0x1b000000, "madd $rd, $rn, $rm, $ra" },
	{ 0x7fe08000, 0x1b008000, "msub $rd, $rn, $rm, $ra" },
	{ 0xffe0fc00, 0x9b207c00, "smull $xd, $wn, $wm" },
	{ 0xffe0fc00, 0x9ba07c00, "umull $xd, $wn, $wm" },
	{ 0xffe0fc00, 0x9b407c00, "smulh $xd, $xn, $xm" },
	{ 0xffe0fc00, 0x9bc07c00, "umulh $xd, $xn, $xm" },

	{ 0xffa0fc00, 0x1e200800, "fmul $fd, $fn, $fm" },
	{ 0xffa0fc00, 0x1e201800, "fdiv $fd, $fn, $fm" },
	{ 0xffa0fc00, 0x1e202800, "fadd $fd, $fn, $fm" },
	{ 0xffa0fc00, 0x1e203800, "fsub $fd, $fn, $fm" },
	{ 0xffa08000, 0x1f000000, "fmadd $fd, $fn, $fm, $fa" },
	{ 0xffbffc00, 0x1e204000, "fmov $fd, $fn" },
	{ 0xffbffc00, 0x1e21c000, "fsqrt $fd, $fn" },
	{ 0xffa0fc1f, 0x1e202000, "fcmp $fn, $fm" },
	{ 0xffa0fc1f, 0x1e202010, "fcmpe $fn, $fm" },
	{ 0x7fbffc00, 0x1e220000, "scvtf $fd, $rn" },
	{ 0x7fbffc00, 0x1e380000, "fcvtzs $rd, $fn" },

	{ 0xfec00000, 0xf8800000, NULL }, /* Prefetches. */
	{ 0x7e000000, 0x68000000, NULL }, /* ldpsw and stgp. */
	{ 0x3b000000, 0x39000000, "$Lr$l $td, [$bn$U]" },
	{ 0x3b200c00, 0x38000000, "$Lur$l $td, [$bn, $9]" },
	{ 0x3b200c00, 0x38000400, "$Lr$l $td, [$bn], $9" },
	{ 0x3b200c00, 0x38000c00, "$Lr$l $td, [$bn, $9]!" },
	{ 0x3b204c00, 0x38204800, "$Lr$l $td, [$bn, $X]" },
	{ 0x3b800000, 0x28800000, "$Pp $pd, $pa, [$bn], $7" },
	{ 0x3bbf8000, 0x29000000, "$Pp $pd, $pa, [$bn]" },
	{ 0x3b800000, 0x29000000, "$Pp $pd, $pa, [$bn, $7]" },
	{ 0x3b800000, 0x29800000, "$Pp $pd, $pa, [$bn, $7]!" },
	{ 0x3ffffc00, 0x08dffc00, "ldar$z $ud, [$bn]" },
	{ 0x3ffffc00, 0x089ffc00, "stlr$z $ud, [$bn]" },
	{ 0x3ffffc00, 0x085f7c00, "ldxr$z $ud, [$bn]" },
	{ 0x3ffffc00, 0x085ffc00, "ldaxr$z $ud, [$bn]" },
	{ 0x3fe0fc00, 0x08007c00, "stxr$z $wm, $ud, [$bn]" },
	{ 0x3fe0fc00, 0x0800fc00, "stlxr$z $wm, $ud, [$bn]" },
};

static const char *const conditions[] = { "eq", "ne", "cs", "cc", "mi", "pl", "vs", "vc",
					  "hi", "ls", "ge", "lt", "gt", "le", "al", "nv" };
static const char *const extensions[] = { "uxtb", "uxth", "uxtw", "uxtx",
					  "sxtb", "sxth", "sxtw", "sxtx" };

static bool is_vector(uint32_t word)
{
	return field(word, 26, 1);
}

/* The logarithms of the size that a load or store moves, and of that of each half of a pair. */
static unsigned scale_of_one(uint32_t word)
{
	return is_vector(word) && field(word, 23, 1) ? 4 : word >> 30;
}

static unsigned scale_of_pair(uint32_t word)
{
	return 2 + (word >> (is_vector(word) ? 30 : 31));
}

static char letter_of(char kind, uint32_t word)
{
	switch (kind) {
	case 'r':
	case 's':
		return "wx"[is_wide(word)];
	case 'b':
		return 'x';
	case 'f':
		return "sd"[field(word, 22, 1)];
	case 't':
		if (is_vector(word))
			return "bhsdq"[scale_of_one(word)];
		return "wx"[word >> 30 == 3 || field(word, 22, 2) == 2];
	case 'u':
		return "wx"[word >> 30 == 3];
	case 'p':
		return (is_vector(word) ? "  sdq?" : "  wx")[scale_of_pair(word)];
	default:
		return kind;
	}
}

static void write_register(FILE *stream, char kind, char place, uint32_t word)
{
	unsigned low = place == 'd' ? 0 : place == 'n' ? 5 : place == 'a' ? 10 : 16;
	char letter = letter_of(kind, word);

	if (register_field(word, low) != SP || (letter != 'x' && letter != 'w'))
		fprintf(stream, "%c%u", letter, register_field(word, low));
	else if (kind == 's' || kind == 'b')
		fputs(letter == 'x' ? "sp" : "wsp", stream);
	else
		fprintf(stream, "%czr", letter);
}

static void write_bit_field(FILE *stream, uint32_t word)
{
	unsigned turn = field(word, 16, 6), top = field(word, 10, 6), width = 32U << is_wide(word);
	bool is_shift = field(word, 30, 1) && top + 1 == turn;

	if (is_shift)
		fputs("lsl ", stream);
	else
		fprintf(stream, "%cbf%s ", "su"[field(word, 30, 1)], top < turn ? "iz" : "x");
	write_register(stream, 'r', 'd', word);
	fputs(", ", stream);
	write_register(stream, 'r', 'n', word);
	fprintf(stream, ", #%u", top < turn ? width - turn : turn);
	if (!is_shift)
		fprintf(stream, ", #%u", top < turn ? top + 1 : top + 1 - turn);
}

static void write_extended(FILE *stream, uint32_t word, unsigned shift)
{
	unsigned extension = field(word, 13, 3);

	write_register(stream, "wx"[extension % 4 == 3], 'm', word);
	if (extension != 3 || shift)
		fprintf(stream, ", %s", extension == 3 ? "lsl" : extensions[extension]);
	if (shift)
		fprintf(stream, " #%u", shift);
}

/* The parts of a mnemonic, and conditions. NULL for any other field. */
static const char *name_of(char letter, uint32_t word)
{
	static const char *const logic[] = { "and", "orr", "eor", "ands",
					     "bic", "orn", "eon", "bics" };
	static const char *const sizes[] = { "b", "h", "", "", "sb", "sh", "sw", "" };

	switch (letter) {
	case '+':
		return field(word, 30, 1) ? "sub" : "add";
	case '&':
		return logic[field(word, 29, 2) +
			     (field(word, 28, 1) ? 0 : 4 * field(word, 21, 1))];
	case 'L':
		return field(word, 22, is_vector(word) ? 1 : 2) ? "ld" : "st";
	case 'P':
		return field(word, 22, 1) ? "ld" : "st";
	case 'l':
		return is_vector(word) ? "" : sizes[(word >> 30) + 4 * field(word, 23, 1)];
	case 'z':
		return sizes[word >> 30];
	case 'B':
		return conditions[field(word, 0, 4)];
	case 'C':
		return conditions[field(word, 12, 4)];
	case 'c':
		return conditions[field(word, 12, 4) ^ 1];
	default:
		return NULL;
	}
}

/* The constants that are written in hexadecimal. */
static uint64_t constant_of(char letter, uint32_t word)
{
	uint64_t wide = (uint64_t)field(word, 5, 16) << 16 * field(word, 21, 2);

	switch (letter) {
	case 'H':
		return field(word, 5, 16);
	case 'I':
		return field(word, 10, 12) << 12 * field(word, 22, 1);
	case 'M':
		return bit_mask(word);
	case 'N':
		return field(word, 0, 4);
	case '5':
		return field(word, 16, 5);
	default:
		wide = field(word, 30, 1) ? wide : ~wide;
		return is_wide(word) ? wide : (uint32_t)wide;
	}
}

static void write_operand(FILE *stream, char letter, uint32_t word,
			  const struct instruction *instruction)
{
	static const char *const shifts[] = { "lsl", "lsr", "asr", "ror" };

	switch (letter) {
	case 'T':
		fprintf(stream, "0x%" PRIx64, instruction->target);
		break;
	case 'A':
		fprintf(stream, "0x%" PRIx64, relative_address(word, instruction->address));
		break;
	case 'K':
		fprintf(stream, "#%u", 32U * is_wide(word) + field(word, 19, 5));
		break;
	case 'R':
		fprintf(stream, "#%u", field(word, 16, 6));
		break;
	case '9':
		fprintf(stream, "#%" PRId64, signed_field(word, 12, 9));
		break;
	case '7':
		fprintf(stream, "#%" PRId64,
			signed_field(word, 15, 7) * (1 << scale_of_pair(word)));
		break;
	case 'U':
		if (field(word, 10, 12))
			fprintf(stream, ", #%u", field(word, 10, 12) << scale_of_one(word));
		break;
	case 'h':
		if (field(word, 21, 2))
			fprintf(stream, ", lsl #%u", 16 * field(word, 21, 2));
		break;
	case 'S':
		if (field(word, 10, 6))
			fprintf(stream, ", %s #%u", shifts[field(word, 22, 2)], field(word, 10, 6));
		break;
	case 'E':
		write_extended(stream, word, field(word, 10, 3));
		break;
	case 'X':
		write_extended(stream, word, field(word, 12, 1) * scale_of_one(word));
		break;
	case 'F':
		write_bit_field(stream, word);
		break;
	default:
		fprintf(stream, "#0x%" PRIx64, constant_of(letter, word));
	}
}

static const char *text_of(uint32_t word)
{
	for (size_t i = 0; i < ARRAY_COUNT(forms); i++)
		if ((word & forms[i].mask) == forms[i].value)
			return forms[i].text;
	return NULL;
}

bool arm64_format(struct bytes code, uint64_t address, char *text, size_t size)
{
	uint32_t word = word_at(code, 0);
	const char *form = text_of(word);
	struct instruction instruction;
	FILE *stream;

	if (!form || !arm64_decode(code, address, &instruction))
		return code.size >= WORD_SIZE &&
		       snprintf(text, size, ".inst 0x%08" PRIx32, word) > 0;
	stream = fmemopen(text, size, "w");
	if (!stream)
		return false;
	for (; *form; form++) {
		if (*form != '$') {
			fputc(*form, stream);
		} else if (strchr("rsxwbftup", *++form)) {
			write_register(stream, form[0], form[1], word);
			form++;
		} else if (name_of(*form, word)) {
			fputs(name_of(*form, word), stream);
		} else {
			write_operand(stream, *form, word, &instruction);
		}
	}
	return !fclose(stream);
}
