#include "cli/agent/push_options.h"

#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "cli/cli.h"

enum {
	MOST_TENANT_BYTES = 150,
};

/* No message repeats a URL, which may hold a secret. */
static struct error *parse_url(const char *option, const char *text, const char **url)
{
	const char *host;
	size_t length;

	if (strncasecmp(text, "http://", 7) != 0 && strncasecmp(text, "https://", 8) != 0)
		return error_new("%s takes a URL that begins with http:// or https://", option);
	host = strstr(text, "//") + 2;
	length = strcspn(host, "/?#");
	if (strchr(host, '@'))
		return error_new(
			"%s: every user can read a password in a URL; the server's goes in "
			"--push-basic-auth-file or --push-token-file",
			option);
	if (!length)
		return error_new("%s: the URL has no host", option);
	if (strpbrk(host, "?#"))
		return error_new("%s takes a URL without a query or a fragment", option);
	*url = text;
	return NULL;
}

/* What the server allows in a tenant's name, which also keeps it within one header. */
static struct error *parse_tenant(const char *text, const char **tenant)
{
	size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				     "0123456789!-_.*'()");

	if (!length || text[length] || length > MOST_TENANT_BYTES || !strcmp(text, ".") ||
	    !strcmp(text, ".."))
		return error_new("--push-tenant takes 1 to %d letters, digits and !-_.*'()",
				 MOST_TENANT_BYTES);
	*tenant = text;
	return NULL;
}

static struct error *parse_timeout(const char *text, uint64_t *timeout)
{
	TRY(cli_parse_duration("--push-timeout", text, timeout));
	if (*timeout < MILLISECOND || *timeout > 3600 * SECOND)
		return error_new("--push-timeout takes a time from 1ms to 1h");
	return NULL;
}

struct error *push_options_parse(struct push_options *options, int option, const char *argument)
{
	switch (option) {
	case PUSH_OPTION_URL:
		if (options->url)
			return error_new("--push can be given only once");
		return parse_url("--push", argument, &options->url);
	case PUSH_OPTION_PROXY:
		return parse_url("--push-proxy", argument, &options->proxy);
	case PUSH_OPTION_TENANT:
		return parse_tenant(argument, &options->tenant);
	case PUSH_OPTION_TIMEOUT:
		return parse_timeout(argument, &options->timeout);
	case PUSH_OPTION_TOKEN_FILE:
		options->token_file = argument;
		break;
	case PUSH_OPTION_BASIC_AUTH_FILE:
		options->basic_auth_file = argument;
		break;
	case PUSH_OPTION_CA:
		options->ca_file = argument;
		break;
	case PUSH_OPTION_CERT:
		options->certificate_file = argument;
		break;
	default:
		options->key_file = argument;
	}
	return NULL;
}

struct error *push_options_check(const struct push_options *options)
{
	bool has_tls_files = options->ca_file || options->certificate_file || options->key_file;

	if (!options->url) {
		if (has_tls_files || options->token_file || options->basic_auth_file ||
		    options->tenant || options->proxy || options->timeout)
			return error_new("the --push-* options need --push URL");
		return NULL;
	}
	if (options->token_file && options->basic_auth_file)
		return error_new("give --push-token-file or --push-basic-auth-file, not both");
	if (options->key_file && !options->certificate_file)
		return error_new("--push-key needs --push-cert");
	if (has_tls_files && strncasecmp(options->url, "https:", 6) != 0)
		return error_new("--push-ca and --push-cert need a URL that begins with https://");
	return NULL;
}
