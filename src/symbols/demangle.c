#include "symbols/demangle.h"

#include <ctype.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1 /* Or libiberty.h declares its own. */
#include <libiberty/demangle.h>

#include "base/cleanup.h"
#include "base/numbers.h"

/* Back references let a short symbol stand for a name of any length. */
enum {
	SYMBOL_SIZE_MAX = 8192, /* libiberty's use of the stack grows with this. */
	NAME_SIZE_MAX = 65536,
	DEPTH_MAX = 256,
	RUST_BINDER_DIGITS_MAX = 3,
};

struct output {
	jmp_buf overflow;
	size_t size;
	char text[NAME_SIZE_MAX + 1];
};

/* libiberty's callback, which has no other way to stop it. */
static void put_bytes(const char *bytes, size_t size, void *context)
{
	struct output *output = context;

	if (size > NAME_SIZE_MAX - output->size)
		longjmp(output->overflow, 1);
	if (size) /* An empty Rust identifier comes as NULL. */
		memcpy(output->text + output->size, bytes, size);
	output->size += size;
}

static void put(struct output *output, const char *text)
{
	put_bytes(text, strlen(text), output);
}

/* Parts that the short form prints as their left child, with these around it. */
static const struct wrapper {
	enum demangle_component_type type;
	const char *before, *after;
} wrappers[] = {
	{ DEMANGLE_COMPONENT_TYPED_NAME, "", "" },
	{ DEMANGLE_COMPONENT_TAGGED_NAME, "", "" },
	{ DEMANGLE_COMPONENT_MODULE_ENTITY, "", "" },
	{ DEMANGLE_COMPONENT_CONST_THIS, "", "" },
	{ DEMANGLE_COMPONENT_VOLATILE_THIS, "", "" },
	{ DEMANGLE_COMPONENT_RESTRICT_THIS, "", "" },
	{ DEMANGLE_COMPONENT_REFERENCE_THIS, "", "" },
	{ DEMANGLE_COMPONENT_RVALUE_REFERENCE_THIS, "", "" },
	{ DEMANGLE_COMPONENT_CONVERSION, "operator ", "" },
	{ DEMANGLE_COMPONENT_CAST, "operator ", "" },
	{ DEMANGLE_COMPONENT_CONST, "", " const" },
	{ DEMANGLE_COMPONENT_POINTER, "", "*" },
	{ DEMANGLE_COMPONENT_REFERENCE, "", "&" },
	{ DEMANGLE_COMPONENT_RVALUE_REFERENCE, "", "&&" },
	{ DEMANGLE_COMPONENT_THUNK, "non-virtual thunk to ", "" },
	{ DEMANGLE_COMPONENT_VIRTUAL_THUNK, "virtual thunk to ", "" },
	{ DEMANGLE_COMPONENT_COVARIANT_THUNK, "covariant return thunk to ", "" },
	{ DEMANGLE_COMPONENT_TLS_INIT, "TLS init function for ", "" },
	{ DEMANGLE_COMPONENT_TLS_WRAPPER, "TLS wrapper function for ", "" },
	{ DEMANGLE_COMPONENT_TRANSACTION_CLONE, "transaction clone for ", "" },
};

static bool is_leaf(const struct demangle_component *part)
{
	switch (part->type) {
	case DEMANGLE_COMPONENT_NAME:
	case DEMANGLE_COMPONENT_OPERATOR:
	case DEMANGLE_COMPONENT_BUILTIN_TYPE:
	case DEMANGLE_COMPONENT_EXTENDED_BUILTIN_TYPE:
	case DEMANGLE_COMPONENT_SUB_STD:
	case DEMANGLE_COMPONENT_TEMPLATE_PARAM:
	case DEMANGLE_COMPONENT_FUNCTION_PARAM:
	case DEMANGLE_COMPONENT_UNNAMED_TYPE:
	case DEMANGLE_COMPONENT_CHARACTER:
	case DEMANGLE_COMPONENT_NUMBER:
		return true;
	default:
		return false;
	}
}

/* The first or only child of a part that is no leaf. `right` gets any second one. */
static struct demangle_component *children(const struct demangle_component *part,
					   struct demangle_component **right)
{
	*right = NULL;
	switch (part->type) {
	case DEMANGLE_COMPONENT_CTOR:
		return part->u.s_ctor.name;
	case DEMANGLE_COMPONENT_DTOR:
		return part->u.s_dtor.name;
	case DEMANGLE_COMPONENT_EXTENDED_OPERATOR:
		return part->u.s_extended_operator.name;
	case DEMANGLE_COMPONENT_FIXED_TYPE:
		return part->u.s_fixed.length;
	case DEMANGLE_COMPONENT_LAMBDA:
	case DEMANGLE_COMPONENT_DEFAULT_ARG:
		return part->u.s_unary_num.sub;
	default:
		*right = part->u.s_binary.right;
		return part->u.s_binary.left;
	}
}

static bool put_short_leaf(struct output *output, struct demangle_component *part)
{
	size_t start = output->size;
	const char *arguments;

	if (part->type == DEMANGLE_COMPONENT_TEMPLATE_PARAM) {
		put(output, "T");
		return true;
	}
	if (!cplus_demangle_print_callback(DMGL_ANSI, part, put_bytes, output))
		return false;
	/* The abbreviation for std::string is spelled out before a constructor. */
	arguments = memchr(output->text + start, '<', output->size - start);
	if (arguments && part->type == DEMANGLE_COMPONENT_SUB_STD) {
		output->size = (size_t)(arguments - output->text);
		put(output, "<>");
	}
	return true;
}

/* From the tree, because in the text a "<" or "(" could as well belong to an operator. */
static bool put_short(struct output *output, struct demangle_component *part, unsigned depth)
{
	struct demangle_component *left, *right;
	char lambda[32];

	if (!part || ++depth > DEPTH_MAX)
		return false;
	if (is_leaf(part))
		return put_short_leaf(output, part);
	left = children(part, &right);
	for (size_t i = 0; i < ARRAY_COUNT(wrappers); i++) {
		if (wrappers[i].type != part->type)
			continue;
		put(output, wrappers[i].before);
		if (!put_short(output, left, depth))
			return false;
		put(output, wrappers[i].after);
		return true;
	}
	switch (part->type) {
	case DEMANGLE_COMPONENT_QUAL_NAME:
	case DEMANGLE_COMPONENT_LOCAL_NAME:
		if (!put_short(output, left, depth))
			return false;
		put(output, "::");
		return put_short(output, right, depth);
	case DEMANGLE_COMPONENT_TEMPLATE:
		if (!put_short(output, left, depth))
			return false;
		put(output, output->size && output->text[output->size - 1] == '<' ? " <>" : "<>");
		return true;
	case DEMANGLE_COMPONENT_LAMBDA:
		(void)snprintf(lambda, sizeof(lambda), "{lambda#%ld}",
			       part->u.s_unary_num.num + 1L);
		put(output, lambda);
		return true;
	case DEMANGLE_COMPONENT_DTOR:
		put(output, "~");
		return put_short(output, left, depth);
	case DEMANGLE_COMPONENT_CTOR:
	case DEMANGLE_COMPONENT_DEFAULT_ARG:
		return put_short(output, left, depth);
	case DEMANGLE_COMPONENT_UNARY: /* In a name, only a literal operator. */
		put(output, "operator\"\" ");
		return put_short(output, right, depth);
	default:
		return false;
	}
}

/* Whether the tree, with its shared parts written out, has fewer parts than `budget`. */
static bool fits(const struct demangle_component *part, unsigned depth, size_t *budget)
{
	for (struct demangle_component *right; part && !is_leaf(part); part = right) {
		if (depth > DEPTH_MAX || !--*budget ||
		    !fits(children(part, &right), depth + 1, budget))
			return false;
	}
	return true;
}

/* libiberty searches a pack expansion without printing, so the limit on output does not stop it. */
static bool has_costly_pack(const char *symbol)
{
	AUTO_FREE void *memory = NULL;
	const struct demangle_component *tree;
	size_t budget = NAME_SIZE_MAX;

	if (!strstr(symbol, "Dp") && !strstr(symbol, "sp") && !strstr(symbol, "sZ"))
		return false;
	tree = cplus_demangle_v3_components(symbol, DMGL_PARAMS | DMGL_ANSI, &memory);
	return !tree || !fits(tree, 0, &budget);
}

/* It also counts silently through the lifetimes that a Rust "for<...>" claims to bind. */
static bool has_costly_binder(const char *symbol)
{
	for (const char *at = symbol; (at = strchr(at + 1, 'G'));) {
		size_t digits = 0;

		if (at[-1] != 'F' && at[-1] != 'D')
			continue;
		while (isalnum((unsigned char)at[digits + 1]))
			digits++;
		if (digits > RUST_BINDER_DIGITS_MAX && at[digits + 1] == '_')
			return true;
	}
	return false;
}

/* Empties lists of generic arguments, but keeps "<T as Trait>" and "<impl Trait for T>". */
static void elide_rust_generics(struct output *output)
{
	char *text = output->text;
	size_t kept = 0, depth = 0;
	char before = ' ';

	text[output->size] = '\0';
	for (size_t i = 0; i < output->size; i++) {
		char next = text[i];

		if (depth) {
			depth += next == '<';
			depth -= next == '>' && before != '-';
		}
		if (!depth) {
			bool opens =
				next == '<' && strncmp(text + i, "<impl ", 6) != 0 &&
				(before == ':' || before == '_' || isalnum((unsigned char)before));

			if (opens && kept >= 2 && before == ':')
				kept -= 2;
			text[kept++] = next;
			depth = opens;
		}
		before = next;
	}
	output->size = kept;
}

/* Puts ".cold" or ".isra.0", without the hashes that keep static functions apart. */
static void put_suffix(struct output *output, const char *suffix)
{
	while (suffix && *suffix) {
		size_t size = 1 + strcspn(suffix + 1, ".");

		if (!strncmp(suffix, ".llvm.", 6) || !strncmp(suffix, ".__uniq.", 8))
			size += 1 + strcspn(suffix + size + 1, ".");
		else
			put_bytes(suffix, size, output);
		suffix += size;
	}
}

static bool put_rust(struct output *output, const char *symbol, enum demangle_form form)
{
	if (symbol[1] == 'R' && has_costly_binder(symbol))
		return false;
	if (!rust_demangle_callback(symbol, form == DEMANGLE_FULL ? DMGL_VERBOSE : 0, put_bytes,
				    output))
		return false;
	if (form == DEMANGLE_SHORT)
		elide_rust_generics(output);
	return true;
}

static bool put_name(struct output *output, const char *symbol, enum demangle_form form,
		     void **tree_memory)
{
	/* Rust's older mangling is also valid C++, so it goes first. */
	if (put_rust(output, symbol, form))
		return true;
	output->size = 0;
	if (form == DEMANGLE_SHORT &&
	    put_short(output, cplus_demangle_v3_components(symbol, DMGL_ANSI, tree_memory), 0)) {
		put_suffix(output, strchr(symbol, '.'));
		return true;
	}
	output->size = 0;
	/* libiberty's own limit would refuse every symbol of more than 1,024 bytes. */
	return !has_costly_pack(symbol) &&
	       cplus_demangle_v3_callback(
		       symbol,
		       DMGL_ANSI | DMGL_NO_RECURSE_LIMIT |
			       (form == DEMANGLE_FULL ? DMGL_PARAMS | DMGL_VERBOSE : 0),
		       put_bytes, output);
}

/* Apart from the others, so that nothing between here and longjmp() has anything to release. */
static bool put_name_within_limit(struct output *output, const char *symbol,
				  enum demangle_form form, void **tree_memory)
{
	if (setjmp(output->overflow))
		return false;
	return put_name(output, symbol, form, tree_memory);
}

struct error *demangle(const char *symbol, enum demangle_form form, char **name)
{
	AUTO_FREE struct output *output = NULL;
	AUTO_FREE void *tree_memory = NULL;

	*name = NULL;
	if (symbol[0] != '_' || (symbol[1] != 'Z' && symbol[1] != 'R') ||
	    strnlen(symbol, SYMBOL_SIZE_MAX) == SYMBOL_SIZE_MAX)
		return NULL;
	output = malloc(sizeof(*output));
	if (!output)
		return error_no_memory();
	output->size = 0;
	if (!put_name_within_limit(output, symbol, form, &tree_memory) || !output->size)
		return NULL;
	*name = strndup(output->text, output->size);
	return *name ? NULL : error_no_memory();
}
