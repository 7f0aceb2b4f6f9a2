// Parses numbers into a map, and throws through a few frames with destructors for the bad ones.
#include <cstdio>
#include <map>
#include <stdexcept>
#include <string>

__attribute__((noinline)) static int parse(const std::string &text, int depth)
{
	std::string copy = text + " padded beyond the small-string buffer";

	return depth ? parse(copy, depth - 1) + 1 : std::stoi(copy);
}

int main()
{
	std::map<std::string, int> seen;
	int refused = 0;

	for (int i = 0; i < 5000; i++) {
		std::string text = (i % 20 ? "" : "x") + std::to_string(i * 7919 % 1000);

		try {
			seen[text] += parse(text, 3);
		} catch (const std::invalid_argument &) {
			refused++;
		}
	}
	std::printf("%zu %d\n", seen.size(), refused);
}
