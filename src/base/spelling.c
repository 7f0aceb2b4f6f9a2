#include "base/spelling.h"

#include <ctype.h>
#include <string.h>

#include "base/numbers.h"

size_t spelling_distance(const char *one, const char *other)
{
	size_t rows[3][LONGEST_SPELLING] = { 0 }, height = strlen(one), width = strlen(other);

	for (size_t i = 0; i <= height; i++) {
		size_t *row = rows[i % 3];
		const size_t *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];

		for (size_t j = 0; j <= width; j++) {
			size_t change;

			if (!i || !j) {
				row[j] = i + j;
				continue;
			}
			change = tolower((unsigned char)one[i - 1]) !=
				 tolower((unsigned char)other[j - 1]);
			row[j] = MIN(above[j - 1] + change, MIN(above[j], row[j - 1]) + 1);
			if (i > 1 && j > 1 && one[i - 1] == other[j - 2] &&
			    one[i - 2] == other[j - 1])
				row[j] = MIN(row[j], two_above[j - 2] + 1);
		}
	}
	return rows[height % 3][width];
}

void spelling_consider(struct spelling *spelling, const char *name)
{
	size_t length = strlen(name), distance;

	if (length >= LONGEST_SPELLING)
		return;
	distance = spelling_distance(spelling->wanted, name);
	if (distance > MIN(length / 3, 3) || (*spelling->nearest && distance >= spelling->distance))
		return;
	spelling->distance = distance;
	memcpy(spelling->nearest, name, length + 1);
}
