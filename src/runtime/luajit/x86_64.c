/* The comments name the labels of LuaJIT's vm_x64.dasc. */
#include <elf.h>
#include <string.h>

#include "runtime/luajit/port.h"

/* A search that only goes forward. After one failure, all that follows does nothing. */
struct scan {
	struct bytes code;
	size_t start, end; /* Of the last match. */
	bool failed;
	struct luajit_layout *layout;
};

static int digit(char letter)
{
	return letter <= '9' ? letter - '0' : letter - 'a' + 10;
}

/* A pattern is pairs of hexadecimal digits, or ".." for any byte, and spaces. */
static size_t match(struct bytes code, size_t offset, const char *pattern)
{
	for (; *pattern; pattern += 2, offset++) {
		pattern += *pattern == ' ';
		if (offset >= code.size ||
		    (*pattern != '.' &&
		     code.data[offset] != 16 * digit(pattern[0]) + digit(pattern[1])))
			return 0;
	}
	return offset;
}

static bool try_find(struct scan *scan, const char *pattern)
{
	for (size_t offset = scan->end; !scan->failed && offset < scan->code.size; offset++) {
		size_t end = match(scan->code, offset, pattern);

		if (end) {
			scan->start = offset;
			scan->end = end;
			return true;
		}
	}
	return false;
}

static size_t find(struct scan *scan, const char *pattern)
{
	scan->failed = !try_find(scan, pattern);
	return scan->start;
}

static int32_t operand(const struct scan *scan, size_t offset)
{
	int32_t value = 0;

	if (!scan->failed)
		memcpy(&value, scan->code.data + scan->start + offset, sizeof value);
	return value;
}

static void begin(struct scan *scan, size_t start, enum luajit_span_kind kind, unsigned bytes)
{
	scan->failed |= !luajit_add_span(scan->layout, start, kind, bytes);
}

/* An entry point may begin with endbr64. */
static size_t entry_at(const struct scan *scan, size_t start)
{
	return start >= 4 && match(scan->code, start - 4, "f30f1efa") ? start - 4 : start;
}

/* The pushes of rbx, r15 and r14, after that of rbp. */
static void add_pushes(struct scan *scan, size_t start, enum luajit_span_kind then)
{
	begin(scan, start + 1, LUAJIT_EDGE, 24);
	begin(scan, start + 3, LUAJIT_EDGE, 32);
	begin(scan, start + 5, LUAJIT_EDGE, 40);
	begin(scan, start + 9, then, 0);
}

static void scan_prologue(struct scan *scan)
{
	size_t start = find(scan, "55 53 4157 4156 4883ec28");

	begin(scan, entry_at(scan, start), LUAJIT_EDGE, 8);
	begin(scan, start + 1, LUAJIT_EDGE, 16);
	add_pushes(scan, start + 1, LUAJIT_BETWEEN);
}

static void scan_epilogue(struct scan *scan)
{
	size_t start = find(scan, "4883c428 415e 415f 5b 5d");

	begin(scan, start + 4, LUAJIT_EDGE, 40);
	begin(scan, start + 6, LUAJIT_EDGE, 32);
	begin(scan, start + 8, LUAJIT_EDGE, 24);
	begin(scan, start + 9, LUAJIT_EDGE, 16);
	begin(scan, start + 10, LUAJIT_EDGE, 8);
	begin(scan, start + 11, LUAJIT_BETWEEN, 0);
}

static void scan_bytecodes(struct scan *scan)
{
	begin(scan, 0, LUAJIT_RUNNING, 0);
	/* BC_JLOOP, which also shows that GCtrace is as we know it. */
	find(scan, "498b8e........ 488b04c1 488b4058 488b6c2410 498996........");
	scan->layout->traces = operand(scan, 3);
	scan->layout->trace_base = operand(scan, 23);
	begin(scan, find(scan, "4883ec10 4c89642410 4c896c2408 ffe0") + 4, LUAJIT_RUNNING, 16);
	begin(scan, scan->end, LUAJIT_RUNNING, 0);
	/* BC_IFUNCF does the same for GCproto. */
	find(scan, "4c8b7bb4 488b6c2410 488d0cca 483b4d30");
}

static void scan_entries(struct scan *scan)
{
	/* vm_return, from where it is known to return to C, until L->base is stored. */
	begin(scan, find(scan, "41c786................ 4883e3f8 4829d3 48f7db"), LUAJIT_RETURNING,
	      0);
	scan->layout->vm_state = operand(scan, 3);
	begin(scan, find(scan, "48895d20") + 4, LUAJIT_BETWEEN, 0);
	scan_epilogue(scan);					       /* vm_leave_unw */
	scan_epilogue(scan);					       /* vm_unwind_rethrow */
	begin(scan, find(scan, "4883e7fc 4889fc"), LUAJIT_RUNNING, 0); /* vm_unwind_ff */
	find(scan, "4c8b7510 4981c6........");
	scan->layout->globals = (int32_t)(0 - (uint32_t)operand(scan, 7));
	scan_prologue(scan); /* vm_resume */
	scan_prologue(scan); /* vm_pcall */
	scan_prologue(scan); /* vm_call */
	begin(scan, find(scan, "488b69f0"), LUAJIT_DISPATCHING, 0);
	begin(scan, find(scan, "4889ca 48895af8") + 3, LUAJIT_RUNNING, 0);
	scan_prologue(scan);					       /* vm_cpcall */
	begin(scan, find(scan, "4801d1 4883e3f8"), LUAJIT_RUNNING, 0); /* cont_dispatch */
}

static void scan_exits(struct scan *scan)
{
	/* fff_gcstep takes its return address off the stack for a while. */
	begin(scan, find(scan, "5d 48892c24"), LUAJIT_RUNNING, 8);
	begin(scan, scan->start + 1, LUAJIT_RUNNING, 0);
	begin(scan, find(scan, "488b2c24 55 c3") + 5, LUAJIT_RUNNING, 8);
	begin(scan, scan->end, LUAJIT_RUNNING, 0);
	/* vm_exit_handler and vm_exit_interp */
	begin(scan, entry_at(scan, find(scan, "4155 4154 4153 4152")), LUAJIT_EXITING, 0);
	find(scan, "498bae........ 498b96........");
	scan->layout->current_thread = operand(scan, 3);
	find(scan, "488b4d50 4883e1fc");
	find(scan, "4c8b69f8 4c8b21 4889cc");
	begin(scan, scan->end, LUAJIT_RUNNING, 0);
	find(scan, "83fd.. 72.. 83fd");
	scan->layout->first_header = operand(scan, 2) & 0xff;
	/* The call of lj_err_trace() came with the snapshots' offsets into machine code. */
	find(scan, "89c6 4889ef f7de e8........");
	begin(scan, scan->end, LUAJIT_LEAF, 8);
	begin(scan, find(scan, "53 31c9 0fa2") + 1, LUAJIT_LEAF, 16); /* vm_cpuid */
	begin(scan, find(scan, "5b c3") + 1, LUAJIT_LEAF, 8);
}

/* vm_ffi_callback, cont_ffi_callback, and vm_ffi_call, whose FDE skips its first and last steps. */
static void scan_ffi(struct scan *scan)
{
	struct luajit_layout *layout = scan->layout;

	if (!try_find(scan, "53 4157 4156 4883ec28 4c8db5"))
		return;
	layout->callback = layout->start + entry_at(scan, scan->start);
	begin(scan, entry_at(scan, scan->start), LUAJIT_EDGE, 16);
	add_pushes(scan, scan->start, LUAJIT_CALLBACK);
	begin(scan, find(scan, "41ff24ee") + 4, LUAJIT_RUNNING, 0);
	begin(scan, find(scan, "48895120") + 4, LUAJIT_CALLBACK, 0);
	begin(scan, entry_at(scan, find(scan, "55 4889e5 53")), LUAJIT_EDGE, 8);
	begin(scan, scan->start + 1, LUAJIT_EDGE, 16);
	begin(scan, scan->end, LUAJIT_ORDINARY, 0);
	begin(scan, find(scan, "488b5df8 c9 c3") + 5, LUAJIT_EDGE, 8);
	layout->size = scan->end;
}

static bool scan_all(const struct arch *arch, struct bytes code, struct luajit_layout *layout)
{
	struct scan scan = { .code = code, .layout = layout };

	(void)arch;
	scan_bytecodes(&scan);
	scan_entries(&scan);
	scan_exits(&scan);
	scan_ffi(&scan);
	return !scan.failed;
}

const struct luajit_port luajit_x86_64 = {
	.elf_machine = EM_X86_64,
	.rule = { 0, 0x0e, 80, 0x86, 2, 0x83, 3, 0x8f, 4, 0x8e, 5 },
	.scan = scan_all,
};
