/* The options of `unspool agent` that say where to push, and as whom. */
#pragma once

#include <getopt.h>

#include "agent/push.h"

enum {
	PUSH_OPTION_URL = 1280,
	PUSH_OPTION_TOKEN_FILE,
	PUSH_OPTION_BASIC_AUTH_FILE,
	PUSH_OPTION_TENANT,
	PUSH_OPTION_CA,
	PUSH_OPTION_CERT,
	PUSH_OPTION_KEY,
	PUSH_OPTION_PROXY,
	PUSH_OPTION_TIMEOUT,
};

/* For a table of getopt_long(), a switch, and a help text. */
// clang-format off
#define PUSH_OPTIONS                                                                      \
	{ "push", required_argument, NULL, PUSH_OPTION_URL },                             \
	{ "push-token-file", required_argument, NULL, PUSH_OPTION_TOKEN_FILE },           \
	{ "push-basic-auth-file", required_argument, NULL, PUSH_OPTION_BASIC_AUTH_FILE }, \
	{ "push-tenant", required_argument, NULL, PUSH_OPTION_TENANT },                   \
	{ "push-ca", required_argument, NULL, PUSH_OPTION_CA },                           \
	{ "push-cert", required_argument, NULL, PUSH_OPTION_CERT },                       \
	{ "push-key", required_argument, NULL, PUSH_OPTION_KEY },                         \
	{ "push-proxy", required_argument, NULL, PUSH_OPTION_PROXY },                     \
	{ "push-timeout", required_argument, NULL, PUSH_OPTION_TIMEOUT }
#define ANY_PUSH_OPTION PUSH_OPTION_URL... PUSH_OPTION_TIMEOUT
#define PUSH_OPTIONS_HELP                                                                 \
	"      --push URL       also send the profiles to the Pyroscope server at URL\n"  \
	"      --push-token-file FILE\n"                                                  \
	"                       authenticate with the bearer token in FILE\n"             \
	"      --push-basic-auth-file FILE\n"                                             \
	"                       authenticate with the USER:PASSWORD in FILE\n"            \
	"      --push-tenant ID\n"                                                        \
	"                       name this tenant in X-Scope-OrgID\n"                      \
	"      --push-ca FILE   trust the certificates in FILE, and not the system's\n"   \
	"      --push-cert FILE\n"                                                        \
	"                       show the server this client certificate\n"                \
	"      --push-key FILE  its private key, unless the certificate's file has it\n"  \
	"      --push-proxy URL\n"                                                        \
	"                       go through this proxy; the environment's is never used\n" \
	"      --push-timeout TIME\n"                                                     \
	"                       the limit for one request (default: 30s)\n"
// clang-format on

/* `options` starts as all zeros. */
MUST_CHECK struct error *push_options_parse(struct push_options *options, int option,
					    const char *argument);

/* After the last option: whether they go together. A failure is a usage error. */
MUST_CHECK struct error *push_options_check(const struct push_options *options);
