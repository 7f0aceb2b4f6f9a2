/*
 * Guesses at the files that a command will map, before it runs. A function that gives one path
 * gives it as a mapping would have it, or NULL; the caller frees it.
 */
#pragma once

#include "capture/libraries.h"
#include "elf/file.h"

#define LIBC "libc.so.6"

/* A file, or else a command on PATH. */
char *command_path_of(const char *name);

/* The command's own file or, for a script, its interpreter's. */
char *command_program(const char *command);

/* A launcher's runtime is the first library that it names, or the JVM that a JDK's tools open. */
char *command_launched_library(const struct elf_file *elf);

/* unspool's own copy of a library, which the command probably shares. It reads no ELF file. */
char *command_own_library(const char *name);

/*
 * Lists the files that a command will map as it starts, and those of any program that its arguments
 * name, since it may be a wrapper such as env or sh -c. Either may be NULL.
 */
MUST_CHECK struct error *command_files(const char *command, char *const *arguments,
				       struct path_list *list);
