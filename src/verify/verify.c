#include "verify/verify.h"

#include <sys/syscall.h>

#include "arch/idioms.h"
#include "base/clock.h"
#include "verify/breakpoints.h"
#include "verify/judge.h"
#include "verify/stepper.h"

enum {
	PROGRESS_STEPS = 1 << 14
};

/* What the threads of a process share. */
struct program {
	struct code_memory code;
	struct stack_pool pool;
	size_t threads;
	bool is_loaded; /* False between exec and the first instruction. */
};

struct thread {
	struct program *program;
	struct truth truth;
	struct docket docket;
	struct cpu_model model;
	bool is_stepping;
	/* What it executes next, and the state before that. */
	struct instruction next;
	struct frame_state state;
	bool is_sigreturn;
};

struct session {
	const struct verify_options *options;
	struct verify_result *result;
	struct stepper stepper;
	struct process_table processes;
	struct judge judge;
	struct breakpoints breakpoints;
	bool has_started;
	uint64_t steps;
	struct thread *last; /* The one that took the last step within the limit. */
	struct decoder decoder;
	struct stack_memory stack;
};

void verify_result_deinit(struct verify_result *result)
{
	findings_deinit(&result->findings);
}

static void drop_thread(struct session *session, struct tracee *tracee)
{
	AUTO_FREE struct thread *thread = tracee ? TAKE(tracee->owner) : NULL;

	if (!thread)
		return;
	if (session->last == thread)
		session->last = NULL;
	judge_close(&session->judge, &thread->docket);
	truth_deinit(&thread->truth);
	if (!thread->program || --thread->program->threads)
		return;
	if (thread->program->code.view.process)
		process_reset(&session->processes, thread->program->code.view.process);
	code_memory_deinit(&thread->program->code);
	stack_pool_deinit(&thread->program->pool);
	free(thread->program);
}

/* With no `program`, it is the first thread of a new one. */
static struct error *add_thread(struct session *session, struct tracee *tracee,
				struct program *program)
{
	struct thread *thread = calloc(1, sizeof *thread);

	tracee->owner = thread;
	if (!thread)
		return error_no_memory();
	thread->program = program ? program : calloc(1, sizeof *program);
	if (!thread->program)
		return error_no_memory();
	if (thread->program->threads++)
		return NULL;
	thread->program->code.view =
		(struct process_view){ .table = &session->processes, .task = tracee->id };
	return process_enter(&session->processes, tracee->id, &thread->program->code.view.process);
}

static struct error *on_cloned(struct session *session, struct tracee *tracee, struct tracee *born)
{
	struct thread *parent = tracee->owner, *child;
	struct proc_status status = { .pid = born->id };

	error_destroy(proc_read_status(born->id, &status));
	TRY(add_thread(session, born, status.pid == born->id ? NULL : parent->program));
	child = born->owner;
	child->is_stepping = parent->is_stepping;
	child->state = parent->state;
	if (child->program != parent->program)
		child->model = parent->model;
	session->result->threads += child->is_stepping;
	if (child->program != parent->program)
		TRY(stack_pool_copy(&child->program->pool, &parent->program->pool));
	return truth_copy(&child->truth, &parent->truth);
}

static struct error *on_exec(struct session *session, const struct trace_event *event)
{
	struct thread *old = event->tracee->owner;

	if (native_is_32_bit(&event->tracee->registers.frame))
		return error_new("cannot verify a 32-bit program");
	session->result->threads += session->has_started && !(old && old->is_stepping);
	drop_thread(session, event->other);
	drop_thread(session, event->tracee);
	TRY(add_thread(session, event->tracee, NULL));
	((struct thread *)event->tracee->owner)->is_stepping = session->has_started;
	return NULL;
}

static struct subject subject_of(struct session *session, const struct tracee *tracee)
{
	const struct thread *thread = tracee->owner;

	stack_memory_begin(&session->stack, tracee->id, thread->truth.stack.base);
	return (struct subject){ &thread->program->code, &session->stack, &tracee->registers.frame,
				 session->options->hardware ? &thread->model : NULL };
}

static uint64_t word_at(const struct subject *subject, uint64_t address)
{
	uint64_t word = 0;

	stack_memory_read(subject->stack, address, &word, sizeof word);
	return word;
}

/* Where sigreturn will go, which is the handler's to change. `sp` is the trampoline's. */
static struct frame_state saved_context(const struct subject *subject, uint64_t sp)
{
	const struct arch *arch = arch_of_host();

	return (struct frame_state){
		word_at(subject, sp + (uint64_t)idiom_signal_slot(arch, arch->register_count)),
		word_at(subject, sp + (uint64_t)idiom_signal_slot(arch, arch->sp)),
		word_at(subject, sp + (uint64_t)idiom_signal_slot(arch, arch->fp)),
	};
}

/* Of a thread at a function's first instruction. */
static struct frame_state caller_at_entry(const struct subject *subject)
{
	struct frame_state state = frame_state_of(subject->registers);
	uint64_t values[NATIVE_REGISTERS];

	native_load_registers(subject->registers, values);
	state.pc = NATIVE_HAS_LINK ? values[NATIVE_LINK] : word_at(subject, state.sp);
	state.sp += NATIVE_CALL_PUSHES;
	return state;
}

static struct error *enter_handler(struct session *session, struct tracee *tracee)
{
	const struct subject subject = subject_of(session, tracee);
	const struct frame_state trampoline = caller_at_entry(&subject);
	struct thread *thread = tracee->owner;

	session->result->signals++;
	TRY(truth_push(&thread->truth, saved_context(&subject, trampoline.sp), TRUE_INTERRUPTED));
	TRY(truth_push(&thread->truth, trampoline, TRUE_TRAMPOLINE));
	cpu_model_align(&thread->model, &thread->truth.stack);
	return NULL;
}

/* Begins to step a thread whose calls so far were not seen. */
static struct error *join(struct session *session, struct tracee *tracee, bool is_at_entry)
{
	const struct subject subject = subject_of(session, tracee);
	struct walked *walked = &session->judge.recorded;
	struct thread *thread = tracee->owner;
	size_t count;

	session->has_started = thread->is_stepping = true;
	session->result->threads++;
	tracee_unblock_traps(tracee);
	TRY(breakpoints_set(&session->breakpoints, subject.code, false));
	methods_walk(&session->judge.methods, &subject, AS_RECORDED, walked);
	count = walked_cut(walked, subject.code, 1);
	/* An entry point has no caller. For any other function, the first is beyond doubt. */
	if (is_at_entry && !(count == 1 && walked->outcome == OUTCOME_WHOLE)) {
		struct frame_state caller = caller_at_entry(&subject);

		if (count < 2 || walked->frames[1].pc != caller.pc ||
		    walked->frames[1].sp != caller.sp) {
			truth_reset(&thread->truth, caller.sp, true);
			return truth_push(&thread->truth, caller, TRUE_CALL);
		}
	}
	truth_reset(&thread->truth, count ? walked->frames[count - 1].sp : subject.registers->sp,
		    count < walked->count || walked->outcome != OUTCOME_WHOLE);
	for (size_t i = count; i-- > 1;)
		TRY(truth_push(&thread->truth, walked->frames[i], TRUE_ASSUMED));
	return NULL;
}

static bool is_at_limit(const struct session *session)
{
	return session->options->step_limit && session->steps >= session->options->step_limit;
}

/* Judges the stack at an instruction that is about to be executed. */
static struct error *arrive(struct session *session, struct tracee *tracee)
{
	const struct subject subject = subject_of(session, tracee);
	struct thread *thread = tracee->owner;
	struct true_stack *stack = &thread->truth.stack;

	thread->state = frame_state_of(subject.registers);
	thread->next = decoder_read(&session->decoder, subject.code, thread->state.pc);
	thread->is_sigreturn = thread->next.flow == FLOW_SYSTEM_CALL &&
			       machine_call_number(subject.registers) == SYS_rt_sigreturn;
	if (is_at_limit(session)) {
		judge_wait(&session->judge, &thread->docket);
		return NULL;
	}
	VECTOR_EACH(frame, &stack->callers) {
		bool is_innermost = frame + 1 == stack->callers.items + stack->callers.count;

		if (frame->kind == TRUE_INTERRUPTED)
			frame->state = saved_context(&subject, is_innermost ? thread->state.sp
									    : frame[1].state.sp);
	}
	session->last = thread;
	if (++session->steps % PROGRESS_STEPS == 0 && session->options->progress)
		session->options->progress(&session->result->findings);
	return judge_step(&session->judge, &thread->docket, &subject, stack);
}

static struct error *advance(struct session *session, struct tracee *tracee)
{
	struct thread *thread = tracee->owner;
	const struct frame_state now = frame_state_of(&tracee->registers.frame);
	const struct instruction next =
		thread->next.flow == FLOW_CALL
			? decoder_read(&session->decoder, &thread->program->code, now.pc)
			: (struct instruction){ 0 };
	const struct executed done = { &thread->next, &next, thread->state, now,
				       thread->is_sigreturn };
	bool is_transfer;

	TRY(truth_follow(&thread->truth, &thread->program->pool, &done, &is_transfer));
	if (session->options->hardware)
		cpu_model_execute(&thread->model, session->options->hardware, &done);
	if (is_transfer) {
		cpu_model_align(&thread->model, &thread->truth.stack);
		session->result->transfers++;
		judge_transfer(&session->judge, &thread->docket, now, &thread->truth.stack);
	}
	return arrive(session, tracee);
}

static struct error *read_mappings(struct session *session, struct thread *thread)
{
	thread->program->is_loaded = true;
	TRY(code_memory_refresh(&thread->program->code));
	if (session->has_started)
		return NULL;
	return breakpoints_set(&session->breakpoints, &thread->program->code, true);
}

/* The thread is in user space again, or for the first time. */
static struct error *leave_kernel(struct session *session, struct tracee *tracee, bool is_born)
{
	const struct native_frame *registers = &tracee->registers.frame;
	const struct system_call call = machine_system_call(registers);
	struct thread *thread = tracee->owner;
	bool is_first = is_born || !thread->program->is_loaded;

	if (!thread->program->is_loaded || code_memory_is_changed_by(&thread->program->code, &call))
		TRY(read_mappings(session, thread));
	if (!thread->is_stepping)
		return NULL;
	tracee_unblock_traps(tracee);
	if (!is_first)
		return machine_may_restart(registers) ? NULL : advance(session, tracee);
	/* A child that stays on its parent's stack has its callers too. */
	if (registers->sp != thread->state.sp)
		truth_reset(&thread->truth, registers->sp, false);
	cpu_model_align(&thread->model, &thread->truth.stack);
	return arrive(session, tracee);
}

static void step(struct tracee *tracee)
{
	struct thread *thread = tracee->owner;
	uint8_t bytes[LONGEST_UNSTEPPABLE + 1];
	struct bytes code = { bytes, 0 };
	struct exits exits;

	if (LONGEST_UNSTEPPABLE && !tracee->signal)
		code.size = code_memory_read(&thread->program->code, thread->state.pc, bytes,
					     LONGEST_UNSTEPPABLE);
	if (machine_find_exits(code, thread->state.pc, &exits))
		tracee_run_to(tracee, &exits);
	else
		tracee_step(tracee, thread->next.flow == FLOW_SYSTEM_CALL);
}

/* Deals with a stop of a thread that is not being stepped yet. */
static struct error *on_free_stop(struct session *session, const struct trace_event *event)
{
	struct tracee *tracee = event->tracee;
	struct thread *thread = tracee->owner;
	uint64_t before = tracee->registers.frame.pc - BREAKPOINT_ADVANCE;
	bool is_hit = event->kind == TRACE_TRAPPED &&
		      breakpoints_hold(&session->breakpoints, &thread->program->code, before);
	bool is_leaving = event->kind == TRACE_BORN || event->kind == TRACE_SYSTEM_CALL;

	if (is_leaving)
		TRY(leave_kernel(session, tracee, event->kind == TRACE_BORN));
	if (is_hit) {
		tracee->signal = 0;
		machine_set_pc(tracee->id, &tracee->registers, before);
	} else if (!is_leaving || !session->has_started ||
		   machine_may_restart(&tracee->registers.frame)) {
		tracee_run(tracee);
		return NULL;
	}
	TRY(join(session, tracee, is_hit));
	cpu_model_align(&thread->model, &thread->truth.stack);
	TRY(arrive(session, tracee));
	step(tracee);
	return NULL;
}

static struct error *on_stop(struct session *session, const struct trace_event *event)
{
	struct tracee *tracee = event->tracee;
	const struct native_frame *registers = &tracee->registers.frame;
	struct thread *thread = tracee->owner;
	bool is_repeating = registers->pc == thread->state.pc && thread->next.flow == FLOW_NEXT;

	thread->program->code.view.task = tracee->id;
	if (!thread->is_stepping)
		return on_free_stop(session, event);
	if (event->kind == TRACE_BORN || event->kind == TRACE_SYSTEM_CALL) {
		TRY(leave_kernel(session, tracee, event->kind == TRACE_BORN));
	} else if (event->kind == TRACE_HANDLER) {
		tracee_unblock_traps(tracee);
		TRY(enter_handler(session, tracee));
		TRY(arrive(session, tracee));
	} else if (event->kind != TRACE_SIGNALLED && !is_repeating) {
		TRY(advance(session, tracee));
	} else if (event->kind == TRACE_STEPPED && thread->next.length &&
		   machine_has_many_repeats(registers)) {
		tracee_run_to(tracee, &(struct exits){ { instruction_end(&thread->next) } });
		return NULL;
	}
	step(tracee);
	return NULL;
}

static struct error *on_event(struct session *session, const struct trace_event *event)
{
	switch (event->kind) {
	case TRACE_NOTHING:
	case TRACE_ALL_GONE:
		return NULL;
	case TRACE_GONE:
		drop_thread(session, event->tracee);
		return NULL;
	case TRACE_CLONED:
		TRY(on_cloned(session, event->tracee, event->other));
		tracee_resume(event->tracee);
		return NULL;
	case TRACE_EXEC:
		TRY(on_exec(session, event));
		tracee_resume(event->tracee);
		return NULL;
	default:
		return on_stop(session, event);
	}
}

/* The limit may fall inside a transfer, which cannot be judged until it arrives. */
static bool is_finished(const struct session *session)
{
	return is_at_limit(session) && (!session->last || docket_is_empty(&session->last->docket) ||
					session->last->next.flow == FLOW_SYSTEM_CALL);
}

static struct error *follow(struct session *session)
{
	const struct verify_options *options = session->options;
	struct trace_event event = { .kind = TRACE_NOTHING };

	while (event.kind != TRACE_ALL_GONE) {
		if (is_finished(session) || (options->stop && *options->stop)) {
			session->result->end =
				is_at_limit(session) ? VERIFY_STEP_LIMIT : VERIFY_INTERRUPTED;
			break;
		}
		TRY(stepper_wait(&session->stepper, &event));
		TRY(on_event(session, &event));
	}
	session->result->status = session->stepper.status;
	if (session->has_started)
		return NULL;
	if (session->breakpoints.list.count)
		return error_new("%s never called %s", options->command[0], options->start);
	return error_new("no function named %s is in the symbols of %s or of what it loaded",
			 options->start, options->command[0]);
}

static void session_destroy(struct session *session)
{
	if (!session)
		return;
	MAP_EACH(entry, &session->stepper.tracees)
		drop_thread(session, entry->pointer);
	stepper_deinit(&session->stepper);
	findings_finish(&session->result->findings);
	breakpoints_deinit(&session->breakpoints);
	judge_deinit(&session->judge);
	process_table_deinit(&session->processes);
	free(session);
}
DEFINE_AUTO_PTR(session)

struct error *verify_run(const struct verify_options *options, struct verify_result *result)
{
	AUTO_PTR(session) session = calloc(1, sizeof *session);
	uint64_t began = clock_now();

	if (!session)
		return error_no_memory();
	session->options = options;
	session->result = result;
	session->has_started = !options->start;
	session->processes.files.images.warnings = options->warnings;
	session->breakpoints.function = options->start;
	session->breakpoints.methods = &session->judge.methods;
	TRY(judge_init(&session->judge, options, &result->findings));
	TRY(stepper_init(&session->stepper, options->command, options->stdout_to_stderr));
	TRY(follow(session));
	result->seconds = (double)(clock_now() - began) / (double)SECOND;
	return NULL;
}
