/* The calls outer, inner, burn, for the cases whose difficulty lies in their file. */
#pragma once

#include "case.h"

/* Attributes, such as a section, for each of the two. */
#ifndef INNER_PLACE
#define INNER_PLACE
#endif
#ifndef OUTER_PLACE
#define OUTER_PLACE
#endif

INNER_PLACE FRAME void inner(double seconds)
{
	burn(seconds);
}

OUTER_PLACE FRAME void outer(double seconds)
{
	inner(seconds);
}
