#include "capture/tracers/occurrences.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "capture/bpf/shared.h"
#include "capture/tracers/occurrences_shared.h"

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wsign-conversion"
#include "capture/occurrences_program.skel.h"
#pragma GCC diagnostic pop

static struct error *set_period(const struct tracer *tracer, uint64_t period)
{
	size_t cpus = possible_cpus();
	AUTO_FREE struct occurrences *by_cpu = calloc(cpus, sizeof *by_cpu);
	uint32_t key = 0;

	if (!by_cpu)
		return error_no_memory();
	for (size_t cpu = 0; cpu < cpus; cpu++)
		by_cpu[cpu].period = engine_samples_cpu(&tracer->engine->setting, cpu) ? period : 0;
	if (bpf_map_update_elem(bpf_object__find_map_fd_by_name(tracer->object, "occurrences"),
				&key, by_cpu, BPF_ANY))
		return error_errno(errno, "cannot give the period to the BPF program");
	return NULL;
}

struct error *occurrences_set_up(struct occurrence_tracer *counting, const char *program,
				 const char *unit, uint64_t period)
{
	struct tracer *tracer = &counting->tracer;
	struct collector *collector = &tracer_intake(tracer)->collector;
	struct bpf_program *each, *chosen;

	TRY(collector_add_column(collector, tracer->event, unit, &counting->column));
	collector_show_column(collector, counting->column);
	TRY(tracer_open(tracer, occurrences_program__elf_bytes));
	chosen = bpf_object__find_program_by_name(tracer->object, program);
	bpf_object__for_each_program(each, tracer->object)
	{
		bpf_program__set_autoload(each, each == chosen);
	}
	TRY(tracer_load(tracer));
	counting->program_fd = bpf_program__fd(chosen);
	return set_period(tracer, period);
}

struct error *occurrences_take_stack(struct tracer *tracer, const struct sample *sample,
				     struct profile_sample stack)
{
	int64_t value = (int64_t)sample->value;

	return collector_count(&tracer_intake(tracer)->collector, stack,
			       ((struct occurrence_tracer *)tracer)->column, &value, 1);
}
