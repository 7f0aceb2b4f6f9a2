#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/text.h"

static void assert_writes(void (*write)(FILE *, const char *), const char *text,
			  const char *expected)
{
	char *written = NULL;
	size_t size;
	FILE *stream = open_memstream(&written, &size);

	assert_non_null(stream);
	write(stream, text);
	assert_int_equal(fclose(stream), 0);
	assert_string_equal(written, expected);
	free(written);
}

/* The first and last of each range in the Unicode Standard's table of well-formed UTF-8. */
static void well_formed_utf8_is_kept(void **state)
{
	const char *text =
		"\x01\x7f \xc2\x80\xdf\xbf \xe0\xa0\x80\xed\x9f\xbf \xee\x80\x80\xef\xbf\xbf "
		"\xf0\x90\x80\x80\xf4\x8f\xbf\xbf";

	(void)state;
	assert_true(text_is_utf8(text));
	assert_writes(text_write_utf8, text, text);
}

static void each_ill_formed_byte_is_spelt_out(void **state)
{
	static const char *const cases[][2] = {
		{ "\x80", "\\x80" },
		{ "\xc0\xbc", "\\xc0\\xbc" }, /* '<', overlong */
		{ "\xe0\x9f\xbf", "\\xe0\\x9f\\xbf" },
		{ "\xf0\x8f\xbf\xbf", "\\xf0\\x8f\\xbf\\xbf" },
		{ "\xed\xa0\x80", "\\xed\\xa0\\x80" },		/* a surrogate */
		{ "\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80" }, /* U+110000 */
		{ "\xf8\x88\x80\x80", "\\xf8\\x88\\x80\\x80" },
		{ "cut \xe2\x82", "cut \\xe2\\x82" }, /* as the kernel cuts a thread's name */
		{ "\xe2\xc3\xa9", "\\xe2\xc3\xa9" },
	};

	(void)state;
	for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
		assert_false(text_is_utf8(cases[i][0]));
		assert_writes(text_write_utf8, cases[i][0], cases[i][1]);
		assert_writes(text_write_terminal, cases[i][0], cases[i][1]);
	}
}

static void a_terminal_gets_no_control_characters(void **state)
{
	(void)state;
	assert_writes(text_write_terminal, "\x1b[2J\r\n\t\x7f;", "\\x1b[2J\\x0d\\x0a\\x09\\x7f;");
	assert_writes(text_write_terminal, "\xc2\x9b \xe2\x80\xa8 \xe2\x80\x8f \xc3\xa9",
		      "\\u009b \\u2028 \\u200f \xc3\xa9");
}

static void a_buffer_is_cut_between_characters(void **state)
{
	char buffer[5];

	(void)state;
	assert_string_equal(text_for_terminal(buffer, sizeof buffer, "abcd"), "abcd");
	assert_string_equal(text_for_terminal(buffer, sizeof buffer, "abc\xc3\xa9"), "abc");
	assert_string_equal(text_for_terminal(buffer, sizeof buffer, "\nz"), "\\x0a");
	assert_string_equal(text_for_terminal(buffer, sizeof buffer, "z\n"), "z");
}

static void a_folded_frame_has_no_separators(void **state)
{
	(void)state;
	assert_writes(text_write_folded, "<[u8; 4] as T>::f\n", "<[u8: 4] as T>::f\\x0a");
}

static void xml_has_no_markup(void **state)
{
	(void)state;
	assert_writes(text_write_xml, "<a b='c'>\"&\x01\xef\xbf\xbe",
		      "&lt;a b=&#39;c&#39;&gt;&quot;&amp;\\x01\\ufffe");
}

static void json_cannot_end_its_string_or_a_script(void **state)
{
	(void)state;
	assert_writes(text_write_json, "", "\"\"");
	assert_writes(text_write_json, "</script><!--\"\\\n\xe2\x80\xa9\xff",
		      "\"\\u003c/script>\\u003c!--\\\"\\\\\\u000a\\u2029\\\\xff\"");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(well_formed_utf8_is_kept),
		cmocka_unit_test(each_ill_formed_byte_is_spelt_out),
		cmocka_unit_test(a_terminal_gets_no_control_characters),
		cmocka_unit_test(a_buffer_is_cut_between_characters),
		cmocka_unit_test(a_folded_frame_has_no_separators),
		cmocka_unit_test(xml_has_no_markup),
		cmocka_unit_test(json_cannot_end_its_string_or_a_script),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
