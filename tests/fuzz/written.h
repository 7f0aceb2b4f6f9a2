/* Catches what is written to a stream, and judges whether it is harmless text. */
#pragma once

#include <locale.h>
#include <string.h>
#include <wchar.h>

#include "base/text.h"
#include "fuzz.h"

struct written {
	FILE *stream;
	char *text;
	size_t size;
};

static inline FILE *written_open(struct written *written)
{
	written->stream = open_memstream(&written->text, &written->size);
	FUZZ_REQUIRE(written->stream);
	return written->stream;
}

static inline void written_close(struct written *written)
{
	FUZZ_REQUIRE(!fclose(written->stream));
}

static inline void written_deinit(struct written *written)
{
	free(written->text);
}

/* Valid UTF-8 as the C library sees it, with no control character but those `allowed`. */
__attribute__((no_sanitize("coverage"))) static inline bool is_plain(const char *text,
								     const char *allowed)
{
	if (MB_CUR_MAX == 1)
		FUZZ_REQUIRE(setlocale(LC_CTYPE, "C.UTF-8"));
	for (const char *end = text + strlen(text); text < end;) {
		wchar_t code = (unsigned char)*text;
		size_t size =
			code < 0x80 ? 1
				    : mbrtowc(&code, text, (size_t)(end - text), &(mbstate_t){ 0 });

		if (size > 4 || code > 0x10ffff || (code >= 0x7f && code <= 0x9f) ||
		    (code >= 0x2028 && code <= 0x202e) || (code < ' ' && !strchr(allowed, code)))
			return false;
		text += size;
	}
	return true;
}
