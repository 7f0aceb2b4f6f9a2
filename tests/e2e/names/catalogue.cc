// Templates, lambdas and containers, which an optimiser inlines many levels deep.
// Usage: catalogue SECONDS
#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <map>
#include <random>
#include <string>
#include <unordered_map>
#include <vector>

namespace shop
{
struct Item {
	std::string name;
	unsigned price;
};

template <typename Number> inline Number scramble(Number value)
{
	for (int round = 0; round < 40; round++)
		value = (value ^ value >> 7) * 2654435761U;
	return value;
}

__attribute__((noinline)) std::vector<Item> stock(std::mt19937 &random, unsigned count)
{
	std::vector<Item> items;

	while (count--)
		items.push_back({ std::to_string(random() % 500), scramble<unsigned>(random()) });
	return items;
}

__attribute__((noinline)) size_t audit(std::vector<Item> items)
{
	std::unordered_map<std::string, unsigned> totals;
	std::map<unsigned, std::string> ranking;

	std::sort(items.begin(), items.end(),
		  [](const Item &a, const Item &b) { return a.price < b.price; });
	for (const Item &item : items)
		totals[item.name] += item.price;
	for (const auto &total : totals)
		ranking.emplace(total.second, total.first);
	return ranking.size();
}
} // namespace shop

int main(int argc, char **argv)
{
	std::mt19937 random(argc);
	size_t kinds = 0;

	while (std::clock() < std::atof(argv[1]) * CLOCKS_PER_SEC)
		kinds += shop::audit(shop::stock(random, 4000));
	return !kinds;
}
