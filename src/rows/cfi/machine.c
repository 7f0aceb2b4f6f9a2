#include "rows/cfi/machine.h"

#include <dwarf.h>
#include <errno.h>

#include "base/hash.h"
#include "base/numbers.h"
#include "rows/cfi/reduce.h"

enum {
	CFA_AARCH64_NEGATE_RA_STATE_WITH_PC = 0x2c, /* Newer than Debian 12's dwarf.h. */
	ARM64_RA_SIGN_STATE = 34,
	OPERAND_MASK = 0x3f,
	REMEMBERED_MAX = 1024,
	RECENT_RULES = 4096,
	RECENT_CIES = 8,
	/* How many bytes of CIE instructions may run, for each byte of the section. */
	CIE_WORK_RATIO = 8,
};

/* All that DW_CFA_remember_state saves. */
struct state {
	struct rule rule;
	uint64_t registers_hash; /* Kept up as they change, so that a row need not hash them all. */
	/* These outlast a CFA expression: DW_CFA_def_cfa_register then takes the old offset. */
	uint64_t cfa_register;
	int64_t cfa_offset;
	bool cfa_is_expression;
};

struct cfi_machine {
	const struct cfi_parser *parser;
	const struct arch *arch;
	struct row_set *rows;

	const struct cie *cie;
	const struct cfi_entry *fde; /* NULL while the CIE's own instructions run. */
	struct reader program;
	const char *problem;
	uint64_t location;
	struct state state;
	const struct state *initial;
	VECTOR(struct state) remembered;
	size_t cie_bytes_run;

	struct recent_cie {
		size_t index_plus_one;
		struct state state;
	} recent_cies[RECENT_CIES];
	struct recent_rule {
		const struct rule *rule;
		uint32_t id;
	} recent_rules[RECENT_RULES];
};

struct error *cfi_machine_create(const struct cfi_parser *parser, struct row_set *rows,
				 struct cfi_machine **machine)
{
	*machine = calloc(1, sizeof **machine);
	if (!*machine)
		return error_no_memory();
	(*machine)->parser = parser;
	(*machine)->arch = parser->section->arch;
	(*machine)->rows = rows;
	return NULL;
}

void cfi_machine_destroy(struct cfi_machine *machine)
{
	if (machine)
		free(machine->remembered.items);
	free(machine);
}

/* Damage ends the program, and is no error. */
static struct error *stop(struct cfi_machine *machine, const char *problem)
{
	if (!machine->program.failed)
		machine->problem = problem;
	reader_fail(&machine->program);
	return NULL;
}

static uint64_t word_at(const void *bytes)
{
	uint64_t word;

	memcpy(&word, bytes, sizeof word);
	return word;
}

static struct error *number_rule(struct cfi_machine *machine, uint32_t *id)
{
	const struct rule *rule = &machine->state.rule;
	uint64_t hash = hash_mix(machine->state.registers_hash + word_at(&rule->ra) + rule->flags,
				 (uint64_t)rule->cfa.offset << 16 | rule->cfa.base);
	struct recent_rule *recent = &machine->recent_rules[hash % RECENT_RULES];

	if (!recent->rule || memcmp(recent->rule, rule, sizeof *rule) != 0) {
		TRY(row_set_number_rule(machine->rows, rule, &recent->id));
		recent->rule = row_set_rule(machine->rows, recent->id);
	}
	*id = recent->id;
	return NULL;
}

static struct error *number_expression(struct cfi_machine *machine, struct bytes expression,
				       uint32_t *id)
{
	TRY(intern_add(&machine->rows->expressions, expression.data, expression.size, id));
	if (*id < RULES_MAX)
		return NULL;
	return error_with_code(E2BIG, "its distinct DWARF expressions are over the limit of %d",
			       RULES_MAX);
}

static struct error *move_to(struct cfi_machine *machine, uint64_t location)
{
	const struct cfi_entry *fde = machine->fde;
	uint64_t start = machine->location, end;
	uint32_t id = 0;

	if (!fde)
		return stop(machine, "CIE has an instruction that only an FDE may have");
	if (location < start)
		return stop(machine, "FDE moves its location backwards");
	machine->location = location;
	end = MIN(location, fde->end);
	if (end <= start)
		return NULL;
	TRY(number_rule(machine, &id));
	return row_set_append(machine->rows, start, (uint32_t)(end - start), id,
			      start == fde->start);
}

static struct error *advance(struct cfi_machine *machine, uint64_t delta)
{
	uint64_t location;

	if (__builtin_mul_overflow(delta, machine->cie->code_alignment, &delta) ||
	    __builtin_add_overflow(machine->location, delta, &location))
		return stop(machine, "FDE advances beyond the address space");
	return move_to(machine, location);
}

static struct error *set_location(struct cfi_machine *machine)
{
	uint64_t location;

	if (!cfi_read_pointer(machine->parser->section, &machine->program,
			      machine->cie->pointer_encoding,
			      machine->fde ? machine->fde->start : 0, &location))
		return stop(machine, "DW_CFA_set_loc has an address that cannot be decoded");
	return move_to(machine, location);
}

static int64_t factored(const struct cfi_machine *machine, uint64_t offset)
{
	return (int64_t)(offset * (uint64_t)machine->cie->data_alignment);
}

static int64_t read_factored(struct cfi_machine *machine, bool is_signed)
{
	struct reader *program = &machine->program;

	return factored(machine, is_signed ? (uint64_t)reader_sleb(program) : reader_uleb(program));
}

static struct bytes read_block(struct reader *program)
{
	uint64_t size = reader_uleb(program);
	const uint8_t *data = reader_take(program, size);

	return (struct bytes){ data, data ? size : 0 };
}

static struct value_rule value_of_kind(enum value_kind kind)
{
	return (struct value_rule){ .kind = (uint8_t)kind };
}

static struct value_rule value_at_cfa(enum value_kind kind, int64_t offset)
{
	if (offset != (int32_t)offset)
		return value_of_kind(VALUE_UNKNOWN);
	return (struct value_rule){ (uint8_t)kind, RULE_BASE_CFA, .offset = (int32_t)offset };
}

static struct value_rule value_in_register(const struct cfi_machine *machine, uint64_t number)
{
	if (number >= machine->arch->register_count)
		return value_of_kind(VALUE_UNKNOWN);
	return (struct value_rule){ .kind = VALUE_SUM, .base = (uint8_t)number };
}

static bool is_sign_state(const struct cfi_machine *machine, uint64_t column)
{
	return column == ARM64_RA_SIGN_STATE && machine->arch == &arch_arm64;
}

static void set_signed(struct cfi_machine *machine, bool is_signed)
{
	uint32_t *flags = &machine->state.rule.flags;

	*flags &= ~(uint32_t)(RULE_RA_SIGNED | RULE_KEY_B);
	if (is_signed)
		*flags |= RULE_RA_SIGNED | (machine->cie->uses_key_b ? RULE_KEY_B : 0);
}

static bool is_link_register(const struct arch *arch, uint64_t column)
{
	return column == arch->ra_column && column < arch->register_count;
}

static inline void set_column(struct cfi_machine *machine, uint64_t column, struct value_rule value)
{
	const struct arch *arch = machine->arch;
	struct state *state = &machine->state;

	/* With no rule, the stack pointer takes the CFA, and any other register stays. */
	if (value.kind == VALUE_SUM && !value.offset &&
	    value.base == (column == arch->sp ? RULE_BASE_CFA : column))
		value = value_of_kind(VALUE_SAME);
	if (column == machine->cie->ra_column) {
		state->rule.ra = value;
		if (is_link_register(arch, column))
			return;
		if (value.kind == VALUE_SAME)
			state->rule.ra = value_in_register(machine, column);
	}
	if (column < arch->register_count) {
		struct value_rule *slot = &state->rule.registers[column];

		state->registers_hash += (word_at(&value) - word_at(slot)) * hash_mix(0, column);
		*slot = value;
	}
}

static void restore_column(struct cfi_machine *machine, uint64_t column)
{
	const struct rule *initial = &machine->initial->rule;

	if (is_sign_state(machine, column))
		set_signed(machine, initial->flags & RULE_RA_SIGNED);
	else if (column == machine->cie->ra_column)
		set_column(machine, column, initial->ra);
	else if (column < machine->arch->register_count)
		set_column(machine, column, initial->registers[column]);
}

static struct error *set_column_expression(struct cfi_machine *machine, uint64_t column,
					   bool gives_address)
{
	struct bytes expression = read_block(&machine->program);
	struct value_rule value;
	uint64_t constant;
	uint32_t id;

	if (is_sign_state(machine, column)) {
		/* Stripping a signature from an address that has none does no harm. */
		set_signed(machine,
			   gives_address ||
				   !reduce_to_constant(expression, machine->arch, &constant) ||
				   constant & 1);
		return NULL;
	}
	if (column >= machine->arch->register_count && column != machine->cie->ra_column)
		return NULL;
	if (!reduce_value_expression(expression, machine->arch, gives_address, &value)) {
		TRY(number_expression(machine, expression, &id));
		value = value_of_kind(gives_address ? VALUE_EXPRESSION_LOAD : VALUE_EXPRESSION);
		value.offset = (int32_t)id;
	}
	set_column(machine, column, value);
	return NULL;
}

static void define_cfa(struct cfi_machine *machine, uint64_t number, int64_t offset)
{
	struct state *state = &machine->state;

	state->cfa_register = number;
	state->cfa_offset = offset;
	state->cfa_is_expression = false;
	if (number < machine->arch->register_count)
		state->rule.cfa = (struct cfa_rule){ CFA_SUM, (uint8_t)number, .offset = offset };
	else
		state->rule.cfa = (struct cfa_rule){ .kind = CFA_UNKNOWN };
}

static void define_cfa_offset(struct cfi_machine *machine, int64_t offset)
{
	if (machine->state.cfa_is_expression)
		machine->state.cfa_offset = offset;
	else
		define_cfa(machine, machine->state.cfa_register, offset);
}

static struct error *define_cfa_expression(struct cfi_machine *machine)
{
	struct bytes expression = read_block(&machine->program);
	struct cfa_rule *cfa = &machine->state.rule.cfa;
	uint32_t id;

	machine->state.cfa_is_expression = true;
	if (reduce_cfa_expression(expression, machine->arch, cfa))
		return NULL;
	TRY(number_expression(machine, expression, &id));
	*cfa = (struct cfa_rule){ .kind = CFA_EXPRESSION, .offset = id };
	return NULL;
}

/* The instructions whose first operand is a register. */
static struct error *step_with_column(struct cfi_machine *machine, uint8_t opcode)
{
	struct reader *program = &machine->program;
	uint64_t column = reader_uleb(program);
	struct value_rule value;

	switch (opcode) {
	case DW_CFA_def_cfa:
		define_cfa(machine, column, (int64_t)reader_uleb(program));
		return NULL;
	case DW_CFA_def_cfa_sf:
		define_cfa(machine, column, read_factored(machine, true));
		return NULL;
	case DW_CFA_def_cfa_register:
		define_cfa(machine, column, machine->state.cfa_offset);
		return NULL;
	case DW_CFA_restore_extended:
		restore_column(machine, column);
		return NULL;
	case DW_CFA_expression:
	case DW_CFA_val_expression:
		return set_column_expression(machine, column, opcode == DW_CFA_expression);
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
		value = value_at_cfa(VALUE_LOAD,
				     read_factored(machine, opcode == DW_CFA_offset_extended_sf));
		break;
	case DW_CFA_GNU_negative_offset_extended:
		value = value_at_cfa(VALUE_LOAD, factored(machine, -reader_uleb(program)));
		break;
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		value = value_at_cfa(VALUE_SUM,
				     read_factored(machine, opcode == DW_CFA_val_offset_sf));
		break;
	case DW_CFA_register:
		value = value_in_register(machine, reader_uleb(program));
		break;
	default:
		value = value_of_kind(opcode == DW_CFA_undefined ? VALUE_UNDEFINED : VALUE_SAME);
	}
	set_column(machine, column, value);
	return NULL;
}

__attribute__((always_inline)) static inline struct error *step(struct cfi_machine *machine)
{
	struct reader *program = &machine->program;
	uint8_t opcode = reader_u8(program);

	switch (opcode) {
	case DW_CFA_advance_loc ... DW_CFA_advance_loc + OPERAND_MASK:
		return advance(machine, opcode & OPERAND_MASK);
	case DW_CFA_advance_loc1:
		return advance(machine, reader_u8(program));
	case DW_CFA_advance_loc2:
		return advance(machine, reader_u16(program));
	case DW_CFA_advance_loc4:
		return advance(machine, reader_u32(program));
	case DW_CFA_MIPS_advance_loc8:
		return advance(machine, reader_u64(program));
	case DW_CFA_set_loc:
		return set_location(machine);
	case DW_CFA_offset ... DW_CFA_offset + OPERAND_MASK:
		set_column(machine, opcode & OPERAND_MASK,
			   value_at_cfa(VALUE_LOAD, read_factored(machine, false)));
		return NULL;
	case DW_CFA_restore ... DW_CFA_restore + OPERAND_MASK:
		restore_column(machine, opcode & OPERAND_MASK);
		return NULL;
	case DW_CFA_offset_extended ... DW_CFA_register:
	case DW_CFA_def_cfa:
	case DW_CFA_def_cfa_register:
	case DW_CFA_expression ... DW_CFA_def_cfa_sf:
	case DW_CFA_val_offset ... DW_CFA_val_expression:
	case DW_CFA_GNU_negative_offset_extended:
		return step_with_column(machine, opcode);
	case DW_CFA_def_cfa_offset:
		define_cfa_offset(machine, (int64_t)reader_uleb(program));
		return NULL;
	case DW_CFA_def_cfa_offset_sf:
		define_cfa_offset(machine, read_factored(machine, true));
		return NULL;
	case DW_CFA_def_cfa_expression:
		return define_cfa_expression(machine);
	case DW_CFA_remember_state:
		if (machine->remembered.count == REMEMBERED_MAX)
			return stop(machine, "DW_CFA_remember_state nests over the limit of 1024");
		return VECTOR_PUSH(&machine->remembered, machine->state);
	case DW_CFA_restore_state:
		if (!machine->remembered.count)
			return stop(machine, "DW_CFA_restore_state has no state to restore");
		machine->state = machine->remembered.items[--machine->remembered.count];
		return NULL;
	case DW_CFA_GNU_args_size: /* It matters only on landing in an exception handler. */
		reader_uleb(program);
		return NULL;
	case DW_CFA_nop:
		return NULL;
	case DW_CFA_AARCH64_negate_ra_state:
	case CFA_AARCH64_NEGATE_RA_STATE_WITH_PC:
		if (machine->arch != &arch_arm64)
			break;
		set_signed(machine, !(machine->state.rule.flags & RULE_RA_SIGNED));
		return NULL;
	default:
		break;
	}
	return stop(machine, "unknown call frame instruction");
}

static struct error *run_program(struct cfi_machine *machine, struct reader program)
{
	machine->program = program;
	while (!reader_done(&machine->program))
		TRY(step(machine));
	if (machine->program.failed && !machine->problem)
		machine->problem = "call frame instruction is cut short";
	return NULL;
}

/* Puts the machine in the state that the CIE's instructions leave. */
static struct error *enter_cie(struct cfi_machine *machine, uint32_t index)
{
	struct recent_cie *recent = &machine->recent_cies[index % RECENT_CIES];
	const struct cie *cie = &machine->parser->cies.items[index];

	machine->cie = cie;
	machine->fde = NULL;
	machine->initial = &recent->state;
	machine->remembered.count = 0;
	if (recent->index_plus_one == (size_t)index + 1) {
		machine->state = recent->state;
		return NULL;
	}
	machine->cie_bytes_run += reader_left(&cie->instructions);
	if (machine->cie_bytes_run / CIE_WORK_RATIO > machine->parser->section->bytes.size) {
		machine->problem = "CIEs are too long for the number of their FDEs";
		return NULL;
	}
	machine->state = (struct state){
		.rule = { .source = SOURCE_CFI, .flags = cie->is_signal_frame ? RULE_SIGNAL : 0 },
	};
	define_cfa(machine, UINT64_MAX, 0);
	set_column(machine, cie->ra_column, value_of_kind(VALUE_SAME));
	*recent = (struct recent_cie){ .state = machine->state };
	TRY(run_program(machine, cie->instructions));
	recent->state = machine->state;
	/* A CIE that remembers a state for its FDEs has to run for each. */
	if (!machine->problem && !machine->remembered.count)
		recent->index_plus_one = (size_t)index + 1;
	return NULL;
}

struct error *cfi_machine_run(struct cfi_machine *machine, const struct cfi_entry *fde,
			      const char **problem)
{
	size_t rows_before = machine->rows->rows.count;

	machine->problem = NULL;
	TRY(enter_cie(machine, fde->cie));
	machine->fde = fde;
	machine->location = fde->start;
	if (!machine->problem)
		TRY(run_program(machine, fde->instructions));
	*problem = machine->problem;
	if (!machine->problem)
		return move_to(machine, MAX(machine->location, fde->end));
	machine->rows->rows.count = rows_before;
	return NULL;
}
