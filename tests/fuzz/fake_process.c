/* Building the made-up process, and reading it in place of a real one and its file. */
#include <elf.h>

#include "base/numbers.h"
#include "elf/exports.h"
#include "fake_image.h"

struct fake_memory fake_memory;
uint64_t fake_reads, fake_bytes_read;
static struct fake_image *current;

size_t fake_read(uint64_t address, void *into, size_t size)
{
	size_t done = 0;

	for (size_t count; done < size; done += count) {
		uint64_t at = address + done, offset = at - FAKE_HEAP;

		count = MIN(size - done, FAKE_PAGE_BYTES - at % FAKE_PAGE_BYTES);
		if (at / FAKE_MIRROR == 1)
			offset %= FAKE_BYTES;
		if (at >= FAKE_END && at < FAKE_FILE_END)
			memset((char *)into + done, 0, count);
		else if (offset < FAKE_BYTES &&
			 !(fake_memory.unmapped >> offset / FAKE_PAGE_BYTES & 1))
			memcpy((char *)into + done, &fake_memory.bytes[offset], count);
		else
			break;
	}
	fake_reads++;
	fake_bytes_read += done;
	return done;
}

uint64_t fake_get(uint64_t address, size_t size)
{
	uint64_t value = 0;

	memcpy(&value, &fake_memory.bytes[address - FAKE_HEAP], size);
	return value;
}

void fake_write(uint64_t address, const void *bytes, size_t size)
{
	if (address >= FAKE_HEAP && address < FAKE_END)
		memcpy(&fake_memory.bytes[address - FAKE_HEAP], bytes,
		       MIN(size, FAKE_END - address));
}

FAKE_IN_PLACE_OF(runtime_read);
bool fake_runtime_read(const struct runtime_process *process, uint64_t address, void *into,
		       size_t size)
{
	(void)process;
	return fake_read(address, into, size) == size;
}

FAKE_IN_PLACE_OF(elf_read_address);
struct error *fake_elf_read_address(const struct elf_file *elf, uint64_t address, uint64_t size,
				    struct elf_data *data)
{
	if (!elf_segment_at(elf, address))
		return error_new("no segment holds the address");
	size = MIN(size, FAKE_FILE_END - address);
	*data = (struct elf_data){ calloc(size + 1, 1), size, address };
	FUZZ_REQUIRE(data->data);
	if (address < FAKE_END)
		memcpy(data->data, &fake_memory.bytes[address - FAKE_HEAP],
		       MIN(size, FAKE_END - address));
	return NULL;
}

FAKE_IN_PLACE_OF(elf_find_export);
bool fake_elf_find_export(const struct elf_file *elf, const char *name, struct elf_export *symbol)
{
	(void)elf;
	VECTOR_EACH(known, &current->symbols) {
		if (!strcmp(known->name, name)) {
			*symbol = (struct elf_export){ fake_get(known->entry, 4),
						       fake_get(known->entry + 4, 4) };
			return symbol->address;
		}
	}
	return false;
}

struct elf_file *fake_file(void)
{
	return &current->file;
}

void fake_export(const char *name, uint64_t address, uint64_t size)
{
	uint64_t entry = fake_new(FAKE_DATA, 8);

	fake_set(entry, size << 32 | address);
	FUZZ_REQUIRE(
		fuzz_succeeds(VECTOR_PUSH(&current->symbols, (struct fake_symbol){ name, entry })));
}

uint64_t fake_new(uint64_t area, size_t size)
{
	size_t *used = &current->used[(area - FAKE_HEAP) / FAKE_PAGE_BYTES];
	uint64_t address = area + *used;

	*used += align_up(size, 8);
	FUZZ_REQUIRE(area + *used <= (area == FAKE_HEAP	   ? FAKE_STACK
				      : area == FAKE_STACK ? FAKE_JIT
				      : area == FAKE_JIT   ? FAKE_DATA
							   : FAKE_CODE));
	return address;
}

void fake_put(uint64_t address, size_t size, uint64_t value)
{
	FUZZ_REQUIRE(address >= FAKE_HEAP && address + size <= FAKE_END);
	fake_write(address, &value, size);
	FUZZ_REQUIRE(
		fuzz_succeeds(VECTOR_PUSH(&current->fields, (struct fake_field){ address, size })));
}

uint64_t fake_bytes(uint64_t address, const void *bytes, size_t size)
{
	for (size_t done = 0; done < size; done += 4) {
		uint64_t value = 0;

		memcpy(&value, (const char *)bytes + done, MIN(size - done, 4));
		fake_put(address + done, MIN(size - done, 4), value);
	}
	return address + size;
}

uint64_t fake_code(uint64_t address, const char *hexadecimal)
{
	uint8_t bytes[64];
	size_t size = 0;

	for (const char *at = hexadecimal; *at; at += 2) {
		at += *at == ' ';
		FUZZ_REQUIRE(size < sizeof bytes);
		bytes[size++] = (uint8_t)strtoul((char[]){ at[0], at[1], '\0' }, NULL, 16);
	}
	return fake_bytes(address, bytes, size);
}

uint64_t fake_word(uint64_t value)
{
	uint64_t address = fake_new(FAKE_HEAP, 8);

	fake_set(address, value);
	return address;
}

uint64_t fake_text(const char *text)
{
	uint64_t address = fake_new(FAKE_HEAP, strlen(text) + 1);

	fake_write(address, text, strlen(text));
	fake_put(address, 1, (uint8_t)*text);
	return address;
}

uint64_t fake_after_call(uint64_t address)
{
	fake_put(address - 5, 1, 0xe8);
	return address;
}

struct fake_frame fake_stack(size_t size)
{
	return (struct fake_frame){ fake_after_call(FAKE_CODE + 32),
				    .sp = fake_new(FAKE_STACK, size) + size };
}

struct fake_frame fake_call(struct fake_frame caller, uint64_t pc, size_t size)
{
	fake_set(caller.sp - 8, caller.pc);
	fake_set(caller.sp - 16, caller.fp);
	return (struct fake_frame){ pc, caller.sp - 16 - size, caller.sp - 16 };
}

void fake_register(unsigned number, uint64_t value)
{
	fake_set(current->samples.items[current->samples.count - 1].registers + 8UL * number,
		 value);
}

static void add_sample(struct fake_frame frame, bool is_interrupted, const char *expected)
{
	struct fake_sample sample = { fake_new(FAKE_HEAP, 8UL * (FAKE_REGISTERS + 1)),
				      is_interrupted, expected };

	FUZZ_REQUIRE(fuzz_succeeds(VECTOR_PUSH(&current->samples, sample)));
	fake_register(FAKE_REGISTERS, frame.pc);
	fake_register(arch_x86_64.sp, frame.sp);
	fake_register(arch_x86_64.fp, frame.fp);
}

void fake_interrupt(struct fake_frame frame, const char *expected)
{
	add_sample(frame, true, expected);
}

void fake_wait(struct fake_frame frame, const char *expected)
{
	add_sample(frame, false, expected);
}

void fake_thread_pointer(uint64_t address)
{
	current->thread_pointer = address;
}

void fake_note(uint64_t address, size_t size)
{
	current->note = fake_word(address);
	fake_word(size);
}

void fake_image_load(struct fake_image *image)
{
	current = image;
	fake_memory = image->memory;
}

void fake_image_build(struct fake_image *image, unsigned variant)
{
	static struct elf_segment segments[] = {
		{ PT_LOAD, PF_R | PF_X, FAKE_DATA, FAKE_DATA,
		  .file_size = FAKE_FILE_END - FAKE_DATA },
		{ PT_GNU_EH_FRAME, PF_R, FAKE_DATA, FAKE_DATA, .file_size = FAKE_HEADER_BYTES },
	};
	static char name[] = "fake";

	image->file = (struct elf_file){ .name = name,
					 .fd = -1,
					 .size = FAKE_FILE_END,
					 .arch = &arch_x86_64,
					 .is_64_bit = true,
					 .type = ET_EXEC,
					 .segments = { segments, .count = ARRAY_COUNT(segments) } };
	fake_image_load(image);
	fake_new(FAKE_DATA, FAKE_HEADER_BYTES);
	fake_runtime.build(variant);
	image->memory = fake_memory;
}
