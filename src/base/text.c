#include "base/text.h"

#include <stdint.h>
#include <string.h>

struct character {
	uint32_t code; /* The byte itself, if it is not valid. */
	size_t size;
	bool valid;
};

struct escape {
	char text[16];
};

/* What to write in place of a character, or NULL to keep it. */
typedef const char *escaper(struct character character, struct escape *room);

static struct character decode(const char *text)
{
	static const uint32_t least_of_size[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const unsigned char *bytes = (const unsigned char *)text;
	struct character stray = { .code = bytes[0], .size = 1, .valid = bytes[0] < 0x80 };
	size_t size = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
	uint32_t code = bytes[0] & (0x7fU >> size);

	if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
		return stray;
	for (size_t i = 1; i < size; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return stray;
		code = code << 6 | (bytes[i] & 0x3fU);
	}
	if (code < least_of_size[size] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return stray;
	return (struct character){ .code = code, .size = size, .valid = true };
}

/* C0 and C1 controls, line separators, bidirectional controls, and the two that XML forbids. */
static bool is_control(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code <= 0x9f) || code == 0x61c || code == 0x200e ||
	       code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
	       (code >= 0x2066 && code <= 0x2069) || code == 0xfffe || code == 0xffff;
}

static const char *as_byte(const char *prefix, uint32_t code, struct escape *room)
{
	snprintf(room->text, sizeof room->text, "%s%02x", prefix, code);
	return room->text;
}

static const char *as_code_point(uint32_t code, struct escape *room)
{
	snprintf(room->text, sizeof room->text, "\\u%04x", code);
	return room->text;
}

static const char *escape_utf8(struct character character, struct escape *room)
{
	return character.valid ? NULL : as_byte("\\x", character.code, room);
}

static const char *escape_terminal(struct character character, struct escape *room)
{
	if (!character.valid || !is_control(character.code))
		return escape_utf8(character, room);
	return character.size == 1 ? as_byte("\\x", character.code, room)
				   : as_code_point(character.code, room);
}

static const char *escape_folded(struct character character, struct escape *room)
{
	return character.code == ';' ? ":" : escape_terminal(character, room);
}

static const char *escape_xml(struct character character, struct escape *room)
{
	switch (character.code) {
	case '<':
		return "&lt;";
	case '>':
		return "&gt;";
	case '&':
		return "&amp;";
	case '"':
		return "&quot;";
	case '\'':
		return "&#39;";
	default:
		return escape_terminal(character, room);
	}
}

static const char *escape_json(struct character character, struct escape *room)
{
	if (!character.valid)
		return as_byte("\\\\x", character.code, room);
	if (character.code == '"')
		return "\\\"";
	if (character.code == '\\')
		return "\\\\";
	/* Without '<', nothing can close a script element or open a comment in one. */
	if (character.code == '<' || is_control(character.code))
		return as_code_point(character.code, room);
	return NULL;
}

static void write_escaped(FILE *stream, const char *text, escaper *escape)
{
	const char *unwritten = text;

	while (*text) {
		struct character character = decode(text);
		struct escape room;
		const char *replacement = escape(character, &room);

		if (replacement) {
			fwrite(unwritten, 1, (size_t)(text - unwritten), stream);
			fputs(replacement, stream);
			unwritten = text + character.size;
		}
		text += character.size;
	}
	fputs(unwritten, stream);
}

void text_write_terminal(FILE *stream, const char *text)
{
	write_escaped(stream, text, escape_terminal);
}

char *text_for_terminal(char *buffer, size_t size, const char *text)
{
	size_t used = 0;

	while (*text) {
		struct character character = decode(text);
		struct escape room;
		const char *replacement = escape_terminal(character, &room);
		size_t length = replacement ? strlen(replacement) : character.size;

		if (used + length >= size)
			break;
		memcpy(buffer + used, replacement ? replacement : text, length);
		used += length;
		text += character.size;
	}
	if (size)
		buffer[used] = '\0';
	return buffer;
}

void text_write_folded(FILE *stream, const char *text)
{
	write_escaped(stream, text, escape_folded);
}

void text_write_xml(FILE *stream, const char *text)
{
	write_escaped(stream, text, escape_xml);
}

void text_write_json(FILE *stream, const char *text)
{
	fputc('"', stream);
	write_escaped(stream, text, escape_json);
	fputc('"', stream);
}

void text_write_utf8(FILE *stream, const char *text)
{
	write_escaped(stream, text, escape_utf8);
}

bool text_is_utf8(const char *text)
{
	while (*text) {
		struct character character = decode(text);

		if (!character.valid)
			return false;
		text += character.size;
	}
	return true;
}
