#include "capture/tracer.h"

#include "base/numbers.h"
#include "capture/kernel/engine.h"
#include "capture/kernel/objects.h"

static const struct tracer_type *const types[] = {
	&off_cpu_tracer, &alloc_tracer,	     &uprobe_tracer,
	&usdt_tracer,	 &tracepoint_tracer, &perf_event_tracer,
};

bool event_needs_cpu_clock(const char *event)
{
	return !strcmp(event, EVENT_CPU_CLOCK) || !strcmp(event, EVENT_WALL);
}

struct error *tracer_type_of(const char *event, const struct tracer_type **type)
{
	struct error *error = NULL;

	*type = NULL;
	if (!strcmp(event, EVENT_CPU_CLOCK))
		return NULL;
	for (size_t i = 0; i < ARRAY_COUNT(types); i++) {
		if (types[i]->recognises(event, &error)) {
			*type = types[i];
			return error;
		}
	}
	return error_new("unknown event '%s'", event);
}

struct error *event_check_name(const char *name)
{
	const struct tracer_type *type;

	return tracer_type_of(name, &type);
}

struct error *tracer_open(struct tracer *tracer, const void *(*bytes)(size_t *size))
{
	return object_open(kernel_engine_walkers(tracer->engine)->sampler, bytes, tracer->number,
			   &tracer->object);
}

struct error *tracer_load(struct tracer *tracer)
{
	TRY(object_load(tracer->object));
	return kernel_walkers_serve(kernel_engine_walkers(tracer->engine), tracer->object,
				    tracer->number);
}

void tracer_destroy(struct tracer *tracer)
{
	if (tracer->methods->deinit)
		tracer->methods->deinit(tracer);
	bpf_object__close(tracer->object);
	free(tracer);
}
