// Each form of new and delete. The sizes are listed in test_alloc.py.
#include <cstdint>
#include <cstdlib>
#include <new>

#define SITE extern "C" __attribute__((noinline, noclone))

static volatile std::size_t too_much = SIZE_MAX / 4;
static void *volatile kept;
static constexpr std::align_val_t wide{ 256 };

SITE void deletes_all()
{
	operator delete(kept = operator new(1));
	operator delete[](kept = operator new[](2));
	operator delete(kept = operator new(4), 4);
	operator delete[](kept = operator new[](8), 8);
	operator delete(kept = operator new(16, std::nothrow), std::nothrow);
	operator delete[](kept = operator new[](32, std::nothrow), std::nothrow);
	operator delete(kept = operator new(64, wide), wide);
	operator delete[](kept = operator new[](128, wide), 128, wide);
	operator delete(kept = operator new(256, wide, std::nothrow), wide, std::nothrow);
	operator delete(kept = operator new(30 << 20));
}

SITE void leaks_objects()
{
	static char room[8];

	// Enough to leave the fast path of an allocator that has one.
	for (int i = 0; i < 300; i++)
		kept = operator new(1000);
	kept = operator new[](500);
	kept = operator new(sizeof room, room);
}

// Its frame lies over that of the new which threw, and leaves most of it as it was.
SITE void after_throw()
{
	volatile char room[2000];

	room[0] = 0;
	kept = std::malloc(99);
}

SITE void throws()
{
	kept = operator new[](too_much);
}

SITE bool is_refused()
{
	return !operator new(too_much, std::nothrow);
}

int main()
{
	deletes_all();
	leaks_objects();
	try {
		throws();
		return 1;
	} catch (const std::bad_alloc &) {
		after_throw();
	}
	return !is_refused();
}
