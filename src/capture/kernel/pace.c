#include "capture/kernel/pace.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/numbers.h"

/* Deferred samples are frequent once they are this far ahead of one in each interval. */
#define RARE_INTERVAL (10 * MILLISECOND)
#define FREQUENT_LEAD (30 * RARE_INTERVAL)
#define LONGEST_WAIT (12 * MILLISECOND)

static int listen_to(const struct pace *pace, int operation, int fd, bool is_heard)
{
	struct epoll_event event = { .events = is_heard ? EPOLLIN | EPOLLET : 0 };

	return epoll_ctl(pace->epoll_fd, operation, fd, &event);
}

struct error *pace_init(struct pace *pace, int epoll_fd, int ring_fd)
{
	*pace = (struct pace){ epoll_fd, ring_fd,
			       .timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC) };
	if (pace->timer_fd < 0 || listen_to(pace, EPOLL_CTL_ADD, pace->timer_fd, true) ||
	    listen_to(pace, EPOLL_CTL_ADD, ring_fd, true))
		return error_errno(errno, "cannot wait for the BPF ring buffer");
	return NULL;
}

void pace_deinit(struct pace *pace)
{
	fd_cleanup(&pace->timer_fd);
}

void pace_note_deferred(struct pace *pace, uint64_t time)
{
	pace->rare_from = MAX(pace->rare_from, time) + RARE_INTERVAL;
	pace->rare_from = MIN(pace->rare_from, time + 2 * FREQUENT_LEAD);
}

void pace_plan_waking(struct pace *pace)
{
	uint64_t now = clock_now();
	struct itimerspec wait = { .it_value.tv_nsec =
					   1 + (long)(hash_mix(0, now) % LONGEST_WAIT) };
	bool is_timed = pace->rare_from > now + FREQUENT_LEAD &&
			!timerfd_settime(pace->timer_fd, 0, &wait, NULL);

	if (is_timed != pace->is_timed && !listen_to(pace, EPOLL_CTL_MOD, pace->ring_fd, !is_timed))
		pace->is_timed = is_timed;
}
