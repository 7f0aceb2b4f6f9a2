#include "symbols/demangle.h"

#include <string.h>

#include "base/numbers.h"
#include "workbench.h"

static void assert_demangles(const char *symbol, enum demangle_form form, const char *expected)
{
	AUTO_FREE char *name = NULL;

	must(demangle(symbol, form, &name));
	assert_string_equal(name ? name : symbol, expected ? expected : symbol);
}

static void the_full_form_is_what_cxxfilt_prints(void **state)
{
	AUTO_FREE char *pairs = output_of(
		"nm -Dj --without-symbol-versions $(g++ -print-file-name=libstdc++.so) >symbols && "
		"c++filt <symbols | paste symbols -");
	size_t count = 0;

	(void)state;
	for (char *rest = pairs; *rest; count++) {
		const char *symbol = strsep(&rest, "\t");

		assert_demangles(symbol, DEMANGLE_FULL, strsep(&rest, "\n"));
	}
	assert_true(count > 5000);
}

static void the_short_form_keeps_only_the_path(void **state)
{
	static const char *const cases[][2] = {
		{ "_ZNSt6vectorIiSaIiEE9push_backERKi", "std::vector<>::push_back" },
		{ "_Z3maxIiET_S0_S0_", "max<>" },
		{ "_ZNKR1A3getB5cxx11Ev", "A::get" },
		{ "_ZN12_GLOBAL__N_14workEi", "(anonymous namespace)::work" },
		{ "_ZL5localv", "local" },
		{ "_ZN1AIiED2Ev", "A<>::~A" },
		{ "_ZNSsC1Ev", "std::basic_string<>::basic_string" },
		{ "_ZN1AclEi", "A::operator()" },
		{ "_ZN1AIiEptEv", "A<>::operator->" },
		{ "_ZlsIiEvR1AT_", "operator<< <>" },
		{ "_ZN1AIiEgtERKS0_", "A<>::operator>" },
		{ "_Znam", "operator new[]" },
		{ "_ZNK1AcvPKcEv", "A::operator char const*" },
		{ "_ZNK1AcvT_IiEEv", "A::operator T<>" },
		{ "_Zli3_kmy", "operator\"\" _km" },
		{ "_ZZNK1A3runEiENKUlPKcE0_clES1_", "A::run::{lambda#2}::operator()" },
		{ "_ZN1AIXltLi1ELi2EEE1fEv", "A<>::f" },
		{ "_ZThn8_N1A1fEi", "non-virtual thunk to A::f" },
		{ "_ZN1A1fEi.isra.0.cold", "A::f.isra.0.cold" },
		{ "_ZL1fv.__uniq.1234.llvm.5678.cold", "f.cold" },
		{ "_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write" },
		{ "_ZN4core3fmt5write17h0123456789abcdefE.llvm.42", "core::fmt::write" },
		{ "_ZN38_$LT$a..V$LT$T$GT$$u20$as$u20$b..D$GT$4drop17h0123456789abcdefE",
		  "<a::V<> as b::D>::drop" },
		{ "_ZN1a24_$LT$impl$u20$b..Foo$GT$1f17h0123456789abcdefE", "a::<impl b::Foo>::f" },
		{ "_RNvNtCs1234_4core3fmt5write", "core::fmt::write" },
		{ "_RINvCs1234_1a4callFhEmEB2_", "a::call<>" },
		{ "_RNCNvCs1234_1a4main0B3_", "a::main::{closure#0}" },
		{ "main", NULL },
		{ "_Z", NULL },
		{ "_Z99short", NULL },
		{ "_Reset", NULL },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_COUNT(cases); i++)
		assert_demangles(cases[i][0], DEMANGLE_SHORT, cases[i][1]);
}

/* `before`, then a type that doubles with each of 34 back references. */
static void make_doubling(char *symbol, const char *before)
{
	symbol += sprintf(symbol, "%s1p", before);
	for (int i = 0; i < 34; i++)
		symbol = stpcpy(symbol, "IS_");
	symbol = stpcpy(symbol, "IiiE");
	for (int i = 0; i < 34; i++)
		symbol += sprintf(symbol, "S%c_E", i < 10 ? '0' + i : 'A' + i - 10);
}

static void names_that_would_explode_stay_mangled(void **state)
{
	char symbol[20000];

	(void)state;
	make_doubling(symbol, "_Z1f");
	assert_demangles(symbol, DEMANGLE_FULL, NULL);
	assert_demangles(symbol, DEMANGLE_SHORT, "f");
	make_doubling(symbol, "_Z1fDp");
	assert_demangles(symbol, DEMANGLE_FULL, NULL);
	assert_demangles("_RNvMIC1aFGzzzzzzzzzz_EuEu1f", DEMANGLE_SHORT, NULL);
	for (size_t depth = 8000; depth <= 16000; depth += 8000) {
		memset(stpcpy(symbol, "_ZN1AI"), 'P', depth);
		stpcpy(symbol + 6 + depth, "iE1fEv");
		assert_demangles(symbol, DEMANGLE_FULL, NULL);
		assert_demangles(symbol, DEMANGLE_SHORT, depth == 8000 ? "A<>::f" : NULL);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_full_form_is_what_cxxfilt_prints),
		cmocka_unit_test(the_short_form_keeps_only_the_path),
		cmocka_unit_test(names_that_would_explode_stay_mangled),
	};

	return cmocka_run_group_tests(tests, workbench_enter, workbench_leave);
}
