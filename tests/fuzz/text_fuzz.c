/* Names, and the kernel's text files. The first byte says what the rest is. */
#include "base/numbers.h"
#include "process/containers.h"
#include "process/procfs.h"
#include "symbols/demangle.h"
#include "symbols/kallsyms.h"
#include "written.h"

static void check_escape(const char *text, void (*write)(FILE *, const char *), const char *banned)
{
	AUTO(written) escaped = { 0 };

	write(written_open(&escaped), text);
	written_close(&escaped);
	FUZZ_REQUIRE(is_plain(escaped.text, "") && !strpbrk(escaped.text, banned));
	FUZZ_REQUIRE(escaped.size >= strlen(text));
	if (write == text_write_json) {
		const char *at = escaped.text + 1;

		while (*at && *at != '"')
			at += *at == '\\' ? 2 : 1;
		FUZZ_REQUIRE(at == escaped.text + escaped.size - 1);
	}
}

static void check_escapes(const char *text)
{
	char cut[24];

	check_escape(text, text_write_terminal, "");
	check_escape(text, text_write_folded, ";");
	check_escape(text, text_write_xml, "<>\"'");
	check_escape(text, text_write_json, "<");
	FUZZ_REQUIRE(is_plain(text_for_terminal(cut, sizeof cut, text), ""));
}

static void check_symbol(const char *symbol)
{
	for (enum demangle_form form = DEMANGLE_SHORT; form <= DEMANGLE_FULL; form++) {
		AUTO_FREE char *name = NULL;

		FUZZ_REQUIRE(fuzz_succeeds(demangle(symbol, form, &name)));
		FUZZ_REQUIRE(!name || (*name && strlen(name) <= 65536));
	}
}

static void check_cgroup(const char *path)
{
	char name[CONTAINER_ID_SIZE];

	FUZZ_REQUIRE(!container_of_cgroup(path, name) || strlen(name) < sizeof name);
	FUZZ_REQUIRE(!unit_of_cgroup(path, name) || strstr(path, name));
	FUZZ_REQUIRE(!pod_of_cgroup(path, name) || (*name && !strchr(name, '/')));
}

static void check_maps(const char *text)
{
	AUTO(proc_maps) maps = { .text = strdup(text) };

	FUZZ_REQUIRE(maps.text && fuzz_succeeds(proc_maps_parse(&maps)));
	VECTOR_EACH(entry, &maps.entries) {
		const struct map_report *found = proc_maps_find(&maps, entry->start);

		FUZZ_REQUIRE(!found || entry->start < found->end);
		FUZZ_REQUIRE(!strchr(entry->path, '\n'));
	}
}

static void check_kallsyms(const char *text)
{
	AUTO(fuzz_file) file = fuzz_file_of((const uint8_t *)text, strlen(text));
	AUTO(elf_symbols) symbols = { 0 };

	if (!fuzz_succeeds(kallsyms_read(file.path, &symbols)))
		return;
	VECTOR_EACH(symbol, &symbols.list) {
		const struct elf_symbol *found = kallsyms_find(&symbols, symbol->address);

		FUZZ_REQUIRE(!found || found->address <= symbol->address);
		FUZZ_REQUIRE(strstr(text, symbol->name) && strstr(text, kallsyms_module(symbol)));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static void (*const checks[])(const char *) = {
		check_escapes, check_symbol, check_cgroup, check_maps, check_kallsyms,
	};
	AUTO_FREE char *text = size ? strndup((const char *)data + 1, size - 1) : NULL;

	if (text)
		checks[data[0] % ARRAY_COUNT(checks)](text);
	return 0;
}
