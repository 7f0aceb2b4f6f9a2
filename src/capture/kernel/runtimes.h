/* Telling the kernel the layouts of a process's runtimes. `layouts` is the map's descriptor. */
#pragma once

#include "runtime/instances.h"

void kernel_runtimes_publish(int layouts, const struct process *process, uint32_t global_pid);
void kernel_runtimes_withdraw(int layouts, const struct process *process);
