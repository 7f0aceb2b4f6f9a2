#include "symbols/debuginfod.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/numbers.h"

enum {
	DEFAULT_SECONDS = 30,
	MOST_SECONDS = 86400,
};

struct debuginfod {
	debuginfod_client *client;
	__typeof__(debuginfod_end) *end;
	__typeof__(debuginfod_find_debuginfo) *find[2]; /* By enum debuginfod_kind. */
	debuginfod_progress *progress;
	const struct warnings *warnings;
	uint64_t seconds, time_left, deadline, next_report;
	const char *name;
	bool has_warned;
};

#ifdef UNSPOOL_STATIC
static struct error *load(struct debuginfod *server)
{
	(void)server;
	return error_new("DEBUGINFOD_URLS is ignored: the static build has no debuginfod; name the "
			 "profile later with a dynamic one");
}
#else
#define LOOK_UP(library, name) ((__typeof__(name) *)dlsym(library, #name))

static int on_progress(debuginfod_client *client, long bytes, long total)
{
	struct debuginfod *server = LOOK_UP(RTLD_DEFAULT, debuginfod_get_user_data)(client);
	uint64_t now = clock_now();

	if (server->progress && now >= server->next_report) {
		server->next_report = now + SECOND;
		if (!server->progress(server->name, (uint64_t)MAX(bytes, 0),
				      (uint64_t)MAX(total, 0)))
			server->deadline = 0;
	}
	return now >= server->deadline;
}

/* With curl and TLS it brings thirty libraries, which would slow every start. It stays loaded. */
static struct error *load(struct debuginfod *server)
{
	void *library = dlopen("libdebuginfod.so.1", RTLD_LAZY | RTLD_GLOBAL);

	if (!library)
		return error_new("DEBUGINFOD_URLS is ignored: %s", dlerror());
	if (!dlsym(library, "debuginfod_get_user_data"))
		return error_new("DEBUGINFOD_URLS is ignored: libdebuginfod is older than 0.179");
	server->end = LOOK_UP(library, debuginfod_end);
	server->find[DEBUGINFOD_DEBUG_FILE] = LOOK_UP(library, debuginfod_find_debuginfo);
	server->find[DEBUGINFOD_EXECUTABLE] = LOOK_UP(library, debuginfod_find_executable);
	server->client = LOOK_UP(library, debuginfod_begin)();
	if (!server->client)
		return error_no_memory();
	LOOK_UP(library, debuginfod_set_user_data)(server->client, server);
	LOOK_UP(library, debuginfod_set_progressfn)(server->client, on_progress);
	return NULL;
}
#endif

struct error *debuginfod_create(debuginfod_progress *progress, const struct warnings *warnings,
				struct debuginfod **server)
{
	/* The library opens paths from the environment, which lent capabilities must not serve. */
	const char *urls = secure_getenv("DEBUGINFOD_URLS"), *limit = getenv("DEBUGINFOD_MAXTIME");
	uint64_t seconds = limit ? strtoull(limit, NULL, 10) : DEFAULT_SECONDS;

	*server = NULL;
	if (!urls || !urls[strspn(urls, " ")])
		return NULL;
	if (!seconds || seconds > MOST_SECONDS)
		seconds = MOST_SECONDS;
	*server = malloc(sizeof **server);
	if (!*server)
		return error_no_memory();
	**server = (struct debuginfod){ .progress = progress,
					.warnings = warnings,
					.seconds = seconds,
					.time_left = seconds * SECOND };
	return NULL;
}

void debuginfod_destroy(struct debuginfod *server)
{
	if (server && server->client)
		server->end(server->client);
	free(server);
}

static struct error *download(struct debuginfod *server, enum debuginfod_kind kind,
			      const char *build_id, struct elf_file **elf)
{
	AUTO_FREE char *path = NULL;
	uint64_t now = clock_now();
	int fd;

	server->deadline = now + server->time_left;
	server->next_report = now + SECOND / 4;
	server->time_left = 0;
	if (!server->client)
		TRY(load(server));
	fd = server->find[kind](server->client, (const unsigned char *)build_id, 0, &path);
	now = clock_now();
	server->time_left = server->deadline - MIN(now, server->deadline);
	if (fd >= 0)
		return elf_file_create(fd, path ?: server->name, elf);
	if (!server->deadline)
		return error_new("debuginfod: interrupted at %s", server->name);
	if (!server->time_left)
		return error_new("debuginfod: gave up after %" PRIu64 " s, at %s; raise "
				 "DEBUGINFOD_MAXTIME to wait longer",
				 server->seconds, server->name);
	if (fd == -ENOENT || server->has_warned)
		return NULL;
	server->has_warned = true;
	return error_errno(-fd, "debuginfod: cannot fetch for %s", server->name);
}

struct elf_file *debuginfod_fetch(struct debuginfod *server, enum debuginfod_kind kind,
				  const char *build_id, const char *name)
{
	struct elf_file *elf = NULL;

	server->name = name;
	if (server->time_left)
		warn_of(server->warnings, download(server, kind, build_id, &elf));
	return elf;
}
