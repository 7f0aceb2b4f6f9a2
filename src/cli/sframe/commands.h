/* The subcommands of `unspool sframe`. Each takes the arguments from its own name on. */
#pragma once

