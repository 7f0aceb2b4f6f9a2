/* Exports HotSpot's tables, but they describe nothing that a step could use. */
#include <stdint.h>

#include "case.h"

static const char *entries[12] = { "Future", "field" };

#define TABLE(name, entry)                       \
	const char **gHotSpotVM##name = entries; \
	uint64_t gHotSpotVM##entry##EntryArrayStride = 48

TABLE(Structs, Struct);
TABLE(Types, Type);
TABLE(IntConstants, IntConstant);
uint64_t gHotSpotVMStructEntryTypeNameOffset, gHotSpotVMStructEntryFieldNameOffset = 8;
uint64_t gHotSpotVMStructEntryIsStaticOffset = 24, gHotSpotVMStructEntryOffsetOffset = 32;
uint64_t gHotSpotVMStructEntryAddressOffset = 40;
uint64_t gHotSpotVMTypeEntryTypeNameOffset, gHotSpotVMTypeEntrySizeOffset = 32;
uint64_t gHotSpotVMIntConstantEntryNameOffset, gHotSpotVMIntConstantEntryValueOffset = 32;

int main(int argc, char **argv)
{
	burn(seconds_asked(argc, argv));
	return 0;
}
