#pragma once

struct opening {
	__u64 stack;
	long result;
	char path[256];
};
