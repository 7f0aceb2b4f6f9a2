/* Exports the version of a V8 that is yet to come. */
#include "case.h"

int major __asm__("_ZN2v88internal7Version6major_E") = 99;
int minor __asm__("_ZN2v88internal7Version6minor_E") = 1;

int main(int argc, char **argv)
{
	burn(seconds_asked(argc, argv));
	return 0;
}
