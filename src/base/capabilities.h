/* Linux capabilities, which can stand in for root. They belong to the calling thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct capability {
	unsigned number;
	const char *name;    /* As setcap spells it. */
	const char *purpose; /* What unspool needs it for. */
};

/* With these, unspool records all that it does as root. Ends with a NULL name. */
extern const struct capability useful_capabilities[];

/* Also true where cap_sys_admin is held and the kernel takes it instead. */
bool capability_is_held(unsigned number);

/*
 * Capabilities from the program's file are lent for profiling, and must not open the paths that its
 * user names. These switch them off and on. Neither touches capabilities that are the user's own.
 */
MUST_CHECK struct error *capabilities_suspend(void);
MUST_CHECK struct error *capabilities_resume(void);

#define CAPABILITY_BIT(number) (UINT64_C(1) << (number))

/* Those that are held or can be switched on, as bits. */
uint64_t capabilities_permitted(void);

/*
 * Gives up all others for good, in every thread, with any way to gain more by exec. It takes over
 * THREAD_ORDER_SIGNAL, and so is for a program to call, and never for a library.
 */
MUST_CHECK struct error *capabilities_keep_only(uint64_t kept);
