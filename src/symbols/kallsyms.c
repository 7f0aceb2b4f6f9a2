#include "symbols/kallsyms.h"

#include <elf.h>
#include <errno.h>
#include <fnmatch.h>

#include "base/numbers.h"
#include "base/open.h"
#include "symbols/alias.h"

enum {
	BLOCK_SIZE = 1 << 18,
	SMALLEST_PAGE = 4096,
	/* The file gives no sizes, so these bound a symbol that has no close neighbour. */
	FUNCTION_SIZE_MAX = 1 << 20,
	BPF_PROGRAM_SIZE_MAX = 1 << 16,
};

/* Names are stored back to back, each followed by that of its module. */
struct name_store {
	char *room;
	size_t room_size;
};

const char *kallsyms_module(const struct elf_symbol *symbol)
{
	return symbol->name + strlen(symbol->name) + 1;
}

/* Stores "NAME" or "NAME\t[MODULE]". `size` is less than a block by at least 2. */
static struct error *store_name(struct elf_symbols *symbols, struct name_store *store,
				const char *text, size_t size, const char **name)
{
	const char *tab = memchr(text, '\t', size);
	char *next;

	if (!store->room || store->room_size < size + 2) {
		TRY(VECTOR_RESERVE(&symbols->name_blocks, 1));
		*store = (struct name_store){ malloc(BLOCK_SIZE), BLOCK_SIZE };
		if (!store->room)
			return error_no_memory();
		symbols->name_blocks.items[symbols->name_blocks.count++] = store->room;
	}
	*name = store->room;
	next = mempcpy(store->room, text, tab ? (size_t)(tab - text) : size);
	*next++ = '\0';
	if (tab && text + size - tab > 3)
		next = mempcpy(next, tab + 2, (size_t)(text + size - tab - 3));
	*next++ = '\0';
	store->room_size -= (size_t)(next - store->room);
	store->room = next;
	return NULL;
}

/* Adds "ADDRESS TYPE NAME", where `end` is the newline. Any other line is passed over. */
static struct error *add_line(struct elf_symbols *symbols, struct name_store *store,
			      const char *line, const char *end)
{
	/* Each digit's value plus one. strtoull() would double the time of parsing. */
	static const uint8_t digits[256] = {
		['0'] = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, ['a'] = 11, 12, 13, 14, 15, 16,
	};
	struct elf_symbol symbol = { .type = STT_FUNC };
	char type;

	for (; digits[(uint8_t)*line]; line++)
		symbol.address = symbol.address << 4 | (digits[(uint8_t)*line] - 1U);
	if (!symbol.address || end - line < 4 || line[0] != ' ' || line[2] != ' ')
		return NULL;
	type = line[1];
	symbol.is_code = type == 't' || type == 'T' || type == 'w' || type == 'W';
	symbol.binding = type == 'T' ? STB_GLOBAL : STB_LOCAL;
	TRY(store_name(symbols, store, line + 3, (size_t)(end - line - 3), &symbol.name));
	return VECTOR_PUSH(&symbols->list, symbol);
}

static struct error *add_lines(struct elf_symbols *symbols, int fd, const char *path)
{
	AUTO_FREE char *buffer = malloc(BLOCK_SIZE);
	struct name_store store = { 0 };
	size_t held = 0;

	if (!buffer)
		return error_no_memory();
	for (;;) {
		ssize_t got = read(fd, buffer + held, BLOCK_SIZE - held);
		const char *line = buffer, *end;

		if (got < 0 && errno == EINTR)
			continue;
		if (got <= 0)
			return got ? error_errno(errno, "%s", path) : NULL;
		held += (size_t)got;
		while ((end = memchr(line, '\n', held))) {
			TRY(add_line(symbols, &store, line, end));
			held -= (size_t)(end + 1 - line);
			line = end + 1;
		}
		memmove(buffer, line, held);
	}
}

struct error *kallsyms_read(const char *path, struct elf_symbols *symbols)
{
	AUTO_FD fd = -1;
	struct error *error;

	TRY(open_regular(-1, path, &fd));
	error = add_lines(symbols, fd, path);
	if (error) {
		elf_symbols_deinit(symbols);
		return error;
	}
	if (!symbols->list.count)
		return error_with_code(EPERM,
				       "%s shows no addresses; that takes root or cap_syslog, and "
				       "kernel.kptr_restrict below 2",
				       path);
	return elf_symbols_sort(symbols);
}

static bool marks_end(const char *name)
{
	return !fnmatch("_e*text", name, 0) || !fnmatch("__*_text_end", name, 0);
}

static bool marks_start(const char *name)
{
	return !strcmp(name, "_text") || !strcmp(name, "_stext") || !strcmp(name, "_sinittext") ||
	       !fnmatch("__*_text_start", name, 0);
}

/* The best name among the aliases that end at `last`. The linker's marks name no function. */
static const struct elf_symbol *best_alias(const struct elf_symbols *symbols, size_t last)
{
	const struct elf_symbol *list = symbols->list.items, *best = NULL;

	for (size_t i = last + 1; i-- && list[i].address == list[last].address;)
		if (list[i].is_code && !marks_end(list[i].name) && !marks_start(list[i].name) &&
		    (!best || alias_is_better(&list[i], best)))
			best = &list[i];
	return best;
}

const struct elf_symbol *kallsyms_find(const struct elf_symbols *symbols, uint64_t address)
{
	size_t next = VECTOR_UPPER_BOUND(&symbols->list, address, address);
	const struct elf_symbol *symbol = next ? best_alias(symbols, next - 1) : NULL;
	const char *module;

	if (!symbol || address - symbol->address >= FUNCTION_SIZE_MAX)
		return NULL;
	module = kallsyms_module(symbol);
	if (!strcmp(module, "bpf"))
		return address - symbol->address < BPF_PROGRAM_SIZE_MAX ? symbol : NULL;
	if (next < symbols->list.count &&
	    !strcmp(module, kallsyms_module(&symbols->list.items[next])))
		return symbol;
	/* The last symbol of a module: beyond its page may lie code that has no symbols. */
	return address / SMALLEST_PAGE == symbol->address / SMALLEST_PAGE ? symbol : NULL;
}
