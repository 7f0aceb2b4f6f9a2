#include "cli/top/transcript.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "cli/cli.h"

enum {
	CHUNK = TRANSCRIPT_KEPT / 4,
	STOP_CHECK_MS = 50,
	/* Enough to empty a full pipe, without following a writer that never stops. */
	LAST_CHUNKS = (1 << 20) / CHUNK,
};

struct error *transcript_begin(struct transcript *transcript)
{
	AUTO_FD nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
	int ends[2];

	for (int fd = 0; fd <= STDERR_FILENO; fd++) {
		transcript->saved[fd] = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
		if (transcript->saved[fd] < 0)
			return error_errno(errno, "cannot redirect the command's output");
	}
	if (nothing < 0 || pipe2(ends, O_CLOEXEC) != 0)
		return error_errno(errno, "cannot redirect the command's output");
	pthread_mutex_init(&transcript->lock, NULL);
	transcript->pipe = ends[0];
	transcript->has_begun = true;
	fcntl(transcript->pipe, F_SETFL, O_NONBLOCK);
	if (isatty(STDIN_FILENO))
		dup2(nothing, STDIN_FILENO);
	dup2(ends[1], STDOUT_FILENO);
	dup2(ends[1], STDERR_FILENO);
	close(ends[1]);
	return NULL;
}

static bool take_chunk(struct transcript *transcript)
{
	char chunk[CHUNK];
	ssize_t got = read(transcript->pipe, chunk, sizeof chunk);
	size_t size = (size_t)got;

	if (got <= 0)
		return false;
	if (transcript->log.stream)
		fwrite(chunk, 1, size, transcript->log.stream);
	pthread_mutex_lock(&transcript->lock);
	if (transcript->size + size > TRANSCRIPT_KEPT) {
		transcript->size -= CHUNK;
		memmove(transcript->latest, transcript->latest + CHUNK, transcript->size);
		transcript->has_overflowed = true;
	}
	memcpy(transcript->latest + transcript->size, chunk, size);
	transcript->size += size;
	for (size_t i = 0; i < size; i++)
		transcript->lines += chunk[i] == '\n';
	pthread_mutex_unlock(&transcript->lock);
	return true;
}

static void *read_until_stopped(void *context)
{
	struct transcript *transcript = context;

	while (!transcript->must_stop)
		if (!take_chunk(transcript))
			poll(&(struct pollfd){ transcript->pipe, POLLIN, 0 }, 1, STOP_CHECK_MS);
	return NULL;
}

struct error *transcript_listen(struct transcript *transcript)
{
	TRY(thread_start(&transcript->reader, read_until_stopped, transcript));
	transcript->has_reader = true;
	return NULL;
}

/* The length of the sequence at `at` that only sets a colour, or 0. */
static size_t colour_length(const char *at, const char *end)
{
	const char *next = at + 2;

	if (end - at < 3 || memcmp(at, "\033[", 2) != 0)
		return 0;
	while (next < end - 1 && ((*next >= '0' && *next <= '9') || *next == ';'))
		next++;
	return *next == 'm' ? (size_t)(next + 1 - at) : 0;
}

uint64_t transcript_read(struct transcript *transcript, char text[TRANSCRIPT_KEPT + 1])
{
	const char *at = transcript->latest, *end;
	uint64_t lines;

	pthread_mutex_lock(&transcript->lock);
	for (end = at + transcript->size; at < end; at++) {
		size_t colour = colour_length(at, end);

		if (colour)
			at += colour - 1;
		else if (*at == '\t' || !*at)
			*text++ = ' ';
		else if (*at != '\r')
			*text++ = *at;
		else if (at + 1 < end && at[1] != '\n')
			*text++ = '\n';
	}
	*text = '\0';
	lines = transcript->lines + (transcript->size && end[-1] != '\n');
	pthread_mutex_unlock(&transcript->lock);
	return lines;
}

static void print_latest(struct transcript *transcript)
{
	char text[TRANSCRIPT_KEPT + 1], *rest = text;

	transcript_read(transcript, text);
	if (transcript->has_overflowed) {
		cli_note("this is only the end of the output; --log FILE keeps all of it");
		rest = strchr(text, '\n') ? strchr(text, '\n') + 1 : text;
	}
	while (rest && *rest) {
		text_write_terminal(stderr, strsep(&rest, "\n"));
		fputc('\n', stderr);
	}
}

struct error *transcript_end(struct transcript *transcript)
{
	if (!transcript->has_begun)
		return NULL;
	transcript->must_stop = true;
	if (transcript->has_reader)
		pthread_join(transcript->reader, NULL);
	for (int fd = 0; fd <= STDERR_FILENO; fd++) {
		dup2(transcript->saved[fd], fd);
		close(transcript->saved[fd]);
	}
	for (int i = 0; i < LAST_CHUNKS && take_chunk(transcript); i++)
		;
	close(transcript->pipe);
	if (transcript->log.stream)
		return output_commit(&transcript->log);
	print_latest(transcript);
	return NULL;
}
