#include "agent/push/client.h"

#if !defined(UNSPOOL_STATIC) && __has_include(<curl/curl.h>)

#define CURL_DISABLE_TYPECHECK
#include <ctype.h>
#include <curl/curl.h>
#include <dlfcn.h>
#include <errno.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "base/open.h"

#define METHOD "/push.v1.PusherService/Push"

enum {
	DEFAULT_TIMEOUT_MS = 30000,
	LONGEST_RETRY_AFTER = 3600, /* Seconds. By then the server refuses a profile as too old. */
	SECRET_SIZE = 16384,
	CAUSE_CREDENTIALS = -1000,
};

// clang-format off
#define CURL_FUNCTIONS(each)                                                                     \
	each(global_init) each(easy_init) each(easy_cleanup) each(easy_setopt) each(easy_perform) \
	each(easy_getinfo) each(easy_strerror) each(slist_append) each(slist_free_all)           \
	each(url) each(url_set) each(url_cleanup)
// clang-format on
#define DECLARE(name) __typeof__(curl_##name) *(name);

struct push_client {
	CURL_FUNCTIONS(DECLARE)
	CURL *handle;
	struct curl_slist *headers;
	struct push_options options;
	const atomic_bool *stop;
	char secret[SECRET_SIZE];
	char trouble[CURL_ERROR_SIZE];
	char reply[400]; /* The start of the answer's body. */
};

#define SET(client, option, value) \
	((client)->easy_setopt((client)->handle, CURLOPT_##option, value))
/* For what must not be passed over by a libcurl that lacks it. */
#define INSIST(client, option, value) TRY(check(client, SET(client, option, value), #option))

static struct error *check(const struct push_client *client, CURLcode code, const char *what)
{
	return code ? error_new("--push: libcurl cannot set %s: %s", what,
				client->easy_strerror(code))
		    : NULL;
}

/* With TLS it brings thirty libraries, which would slow every start. It stays loaded. */
static struct error *load(struct push_client *client)
{
	void *library =
		dlopen("libcurl.so.4", RTLD_LAZY) ?: dlopen("libcurl-gnutls.so.4", RTLD_LAZY);

	if (!library)
		return error_new("--push needs libcurl.so.4 or libcurl-gnutls.so.4; install "
				 "libcurl (%s)",
				 dlerror());
#define LOOK_UP(name)                                 \
	client->name = dlsym(library, "curl_" #name); \
	if (!client->name)                            \
		return error_new("--push: libcurl lacks curl_" #name);
	CURL_FUNCTIONS(LOOK_UP)
	if (!client->global_init(CURL_GLOBAL_DEFAULT))
		client->handle = client->easy_init();
	return client->handle ? NULL : error_new("--push: libcurl cannot start");
}

/* Read for every request, so that it can be replaced while the agent runs. */
static struct error *read_secret(struct push_client *client, const char *path)
{
	char *secret = client->secret;
	AUTO_FD fd = -1;
	ssize_t size;

	TRY(open_regular(-1, path, &fd));
	size = read(fd, secret, SECRET_SIZE);
	if (size < 0)
		return error_errno(errno, "%s", path);
	if (size == SECRET_SIZE)
		return error_new("%s is too long to be a credential", path);
	while (size && (secret[size - 1] == '\n' || secret[size - 1] == '\r'))
		size--;
	secret[size] = 0;
	if (!size)
		return error_new("%s is empty", path);
	while (size--)
		if (iscntrl((unsigned char)secret[size]))
			return error_new("%s must hold one line of text", path);
	return NULL;
}

static struct error *authenticate(struct push_client *client)
{
	const struct push_options *options = &client->options;

	if (options->token_file) {
		TRY(error_prefix(read_secret(client, options->token_file), "--push-token-file"));
		INSIST(client, HTTPAUTH, CURLAUTH_BEARER);
		INSIST(client, XOAUTH2_BEARER, client->secret);
	} else if (options->basic_auth_file) {
		TRY(error_prefix(read_secret(client, options->basic_auth_file),
				 "--push-basic-auth-file"));
		if (!strchr(client->secret, ':'))
			return error_new("--push-basic-auth-file: %s must hold USER:PASSWORD",
					 options->basic_auth_file);
		INSIST(client, HTTPAUTH, CURLAUTH_BASIC);
		INSIST(client, USERPWD, client->secret);
	}
	return NULL;
}

static size_t on_reply(const char *data, size_t size, size_t count, void *context)
{
	struct push_client *client = context;
	size_t used = strlen(client->reply);

	snprintf(client->reply + used, sizeof client->reply - used, "%.*s", (int)(size * count),
		 data);
	return size * count;
}

static int on_progress(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
		       curl_off_t sent)
{
	(void)to_get, (void)got, (void)to_send, (void)sent;
	return *((const struct push_client *)context)->stop;
}

static struct error *add_header(struct push_client *client, const char *name, const char *value)
{
	struct curl_slist *longer;
	char line[256];

	snprintf(line, sizeof line, "%s: %s", name, value);
	longer = client->slist_append(client->headers, line);
	if (!longer)
		return error_no_memory();
	client->headers = longer;
	return NULL;
}

static struct error *set_headers(struct push_client *client)
{
	TRY(add_header(client, "Content-Type", "application/proto"));
	TRY(add_header(client, "Connect-Protocol-Version", "1"));
	TRY(add_header(client, "User-Agent", "unspool/" UNSPOOL_VERSION));
	TRY(add_header(client, "Expect", "")); /* No round trip before a large body. */
	if (client->options.tenant)
		TRY(add_header(client, "X-Scope-OrgID", client->options.tenant));
	INSIST(client, HTTPHEADER, client->headers);
	return NULL;
}

static struct error *check_url(const struct push_client *client, const char *option,
			       const char *url)
{
	CURLU *parts = client->url();
	CURLUcode code;

	if (!parts)
		return error_no_memory();
	code = client->url_set(parts, CURLUPART_URL, url, 0);
	client->url_cleanup(parts);
	return code ? error_new("%s: that is not a valid URL", option) : NULL;
}

/* libcurl follows no redirect and reads no .netrc unless it is told to. */
static struct error *set_destination(struct push_client *client)
{
	const char *base = client->options.url;
	size_t length = strlen(base);
	AUTO_FREE char *url = malloc(length + sizeof METHOD);

	if (!url)
		return error_no_memory();
	while (length && base[length - 1] == '/')
		length--;
	if (length > strlen(METHOD) &&
	    !strncmp(base + length - strlen(METHOD), METHOD, strlen(METHOD)))
		length -= strlen(METHOD);
	snprintf(url, length + sizeof METHOD, "%.*s" METHOD, (int)length, base);
	if (strncasecmp(url, "http://", 7) != 0 && strncasecmp(url, "https://", 8) != 0)
		return error_new("--push speaks only http and https");
	TRY(check_url(client, "--push", url));
	if (client->options.proxy)
		TRY(check_url(client, "--push-proxy", client->options.proxy));
	INSIST(client, URL, url);
	INSIST(client, PROXY, client->options.proxy ?: "");
	INSIST(client, NOPROXY, "");
	return NULL;
}

/* libcurl would not open the file before it has a connection. */
static struct error *check_readable(const char *option, const char *path)
{
	AUTO_FD fd = -1;

	return path ? error_prefix(open_regular(-1, path, &fd), "%s", option) : NULL;
}

/* OpenSSL would ask for the password at the terminal, and wait. */
static struct error *check_unencrypted(const char *path)
{
	AUTO_FREE char *line = NULL;
	bool is_encrypted = false;
	FILE *stream = fopen(path, "re");
	size_t size = 0;

	if (!stream)
		return error_errno(errno, "%s", path);
	while (getline(&line, &size, stream) > 0)
		is_encrypted |= strstr(line, "BEGIN ENCRYPTED") || strstr(line, "4,ENCRYPTED");
	fclose(stream);
	return is_encrypted ? error_new("--push-key: the key in %s must not be encrypted", path)
			    : NULL;
}

static struct error *set_tls(struct push_client *client)
{
	const struct push_options *options = &client->options;

	TRY(check_readable("--push-ca", options->ca_file));
	TRY(check_readable("--push-cert", options->certificate_file));
	TRY(check_readable("--push-key", options->key_file));
	SET(client, SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
	if (options->ca_file) {
		INSIST(client, CAINFO, options->ca_file);
		SET(client, CAPATH, NULL);
	}
	if (options->certificate_file) {
		const char *key_file = options->key_file ?: options->certificate_file;

		TRY(check_unencrypted(key_file));
		INSIST(client, SSLCERT, options->certificate_file);
		INSIST(client, SSLKEY, key_file);
	}
	return NULL;
}

static struct error *set_transfer(struct push_client *client)
{
	long timeout = (long)(client->options.timeout / MILLISECOND) ?: DEFAULT_TIMEOUT_MS;

	INSIST(client, NOSIGNAL, 1L);
	INSIST(client, TIMEOUT_MS, timeout);
	INSIST(client, WRITEFUNCTION, on_reply);
	INSIST(client, XFERINFOFUNCTION, on_progress);
	SET(client, WRITEDATA, client);
	SET(client, XFERINFODATA, client);
	SET(client, NOPROGRESS, 0L);
	SET(client, ERRORBUFFER, client->trouble);
#if LIBCURL_VERSION_NUM >= 0x075700
	SET(client, QUICK_EXIT, 1L); /* Giving up does not wait for a name server. */
#endif
	return NULL;
}

struct error *push_client_create(const struct push_options *options, const atomic_bool *stop,
				 struct push_client **client)
{
	*client = calloc(1, sizeof **client);
	if (!*client)
		return error_no_memory();
	(*client)->options = *options;
	(*client)->stop = stop;
	TRY(load(*client));
	TRY(set_destination(*client));
	TRY(set_headers(*client));
	TRY(set_tls(*client));
	TRY(set_transfer(*client));
	return authenticate(*client);
}

void push_client_destroy(struct push_client *client)
{
	if (client && client->handle) {
		client->easy_cleanup(client->handle);
		client->slist_free_all(client->headers);
	}
	free(client);
}

/* A server may quote our request, so the body is shown only if it is Connect's own error. */
static const char *shown_reply(struct push_client *client)
{
	const char *password = client->options.token_file ? NULL : strchr(client->secret, ':');
	char *reply = client->reply, start[9];

	/* The end of the reply may have been cut off in the middle of the secret. */
	snprintf(start, sizeof start, "%.8s", password ? password + 1 : client->secret);
	if (reply[0] != '{' || !strstr(reply, "\"code\"") || (*start && strstr(reply, start)) ||
	    strstr(reply, "Basic ") || strstr(reply, "Bearer "))
		return "";
	reply[strcspn(reply, "\r\n")] = 0;
	return reply;
}

/* What is wrong with the set-up, where the answer says so; then no profile is to blame. */
static const char *advice(const struct push_client *client, long status, bool is_page)
{
	if (status / 100 == 2)
		return is_page ? "that is a web page, and not the push API; check the URL" : NULL;
	if (status / 100 == 3)
		return "redirects are not followed; give --push the final URL";
	if (status == 401 || status == 403)
		return "check the credentials and --push-tenant";
	if (status == 404 || status == 405)
		return "check the URL";
	/* Go and nginx say these two with a 400, in plain text or HTML. */
	if (status == 400 && client->reply[0] != '{' && strstr(client->reply, "HTTPS"))
		return "the server wants https://";
	if (status == 400 && client->reply[0] != '{' && strstr(client->reply, "SSL certificate"))
		return "check --push-cert";
	return NULL;
}

static void judge(struct push_client *client, struct push_answer *answer)
{
	const char *type = NULL, *detail;
	curl_off_t seconds = 0;
	long status = 0;

	client->easy_getinfo(client->handle, CURLINFO_RESPONSE_CODE, &status);
	client->easy_getinfo(client->handle, CURLINFO_CONTENT_TYPE, &type);
	client->easy_getinfo(client->handle, CURLINFO_RETRY_AFTER, &seconds);
	answer->cause = status;
	if (seconds > 0)
		answer->retry_after = (uint64_t)MIN(seconds, LONGEST_RETRY_AFTER) * SECOND;
	detail = advice(client, status, type && strcasestr(type, "html"));
	if (!detail && status / 100 == 2)
		answer->verdict = PUSH_TAKEN;
	if (!detail && (status == 400 || status == 413 || status == 422))
		answer->verdict = PUSH_REFUSED;
	detail = detail ?: shown_reply(client);
	snprintf(answer->reason, sizeof answer->reason, "HTTP status %ld%s%s", status,
		 *detail ? ": " : "", detail);
}

void push_client_send(struct push_client *client, struct bytes body, struct push_answer *answer)
{
	struct error *error = authenticate(client);
	CURLcode code;

	*answer = (struct push_answer){ .verdict = PUSH_FAILED };
	if (error) {
		answer->cause = CAUSE_CREDENTIALS;
		snprintf(answer->reason, sizeof answer->reason, "%s", error->message);
		error_destroy(error);
		return;
	}
	client->reply[0] = client->trouble[0] = 0;
	SET(client, POSTFIELDSIZE_LARGE, (curl_off_t)body.size);
	SET(client, POSTFIELDS, body.data);
	code = client->easy_perform(client->handle);
	if (!code) {
		judge(client, answer);
		return;
	}
	answer->cause = -(long)code;
	snprintf(answer->reason, sizeof answer->reason, "%s",
		 client->trouble[0] ? client->trouble : client->easy_strerror(code));
}

#else

struct error *push_client_create(const struct push_options *options, const atomic_bool *stop,
				 struct push_client **client)
{
	(void)options, (void)stop;
	*client = NULL;
	return error_new("--push needs libcurl, and this unspool was built without it; use the "
			 "package, or a build that is not static");
}

void push_client_destroy(struct push_client *client)
{
	(void)client;
}

void push_client_send(struct push_client *client, struct bytes body, struct push_answer *answer)
{
	(void)client, (void)body;
	*answer = (struct push_answer){ .verdict = PUSH_FAILED, .reason = "no libcurl" };
}

#endif
