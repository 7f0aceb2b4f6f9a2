/* The subcommands of `unspool sframe`. Each takes the arguments from its own name on. */
#pragma once

int sframe_generate_main(int argc, char **argv);
int sframe_attach_main(int argc, char **argv);
int sframe_check_main(int argc, char **argv);
int sframe_dump_main(int argc, char **argv);
