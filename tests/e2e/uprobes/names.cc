// Each function is called a different power of two times, so a sum tells which were probed.
#define KEEP __attribute__((noipa))

static volatile int sink;

namespace shop
{
KEEP void pay(int)
{
	sink = 1;
}
KEEP void pay(char *)
{
	sink = 2;
}
template <typename T> KEEP void pack(T)
{
	sink = 3;
}
} // namespace shop

int main()
{
	shop::pay(1);
	for (int i = 0; i < 2; i++)
		shop::pay(nullptr);
	for (int i = 0; i < 4; i++)
		shop::pack(1L);
	for (int i = 0; i < 8; i++)
		shop::pack('c');
}
