#include "tapdbg/base/text.h"

#include <catch2/catch.hpp>

namespace tapdbg {

TEST_CASE("a star stops at a dot, and two stars do not") {
  CHECK(matches_pattern("layer*", "layer12"));
  CHECK_FALSE(matches_pattern("layer*", "layer1.kernel"));
  CHECK(matches_pattern("layer*.kernel.grad", "layer1.kernel.grad"));
  CHECK(matches_pattern("**", "critic.layer1.kernel"));
  CHECK(matches_pattern("**.grad", "critic.layer1.kernel.grad"));
  CHECK_FALSE(matches_pattern("*.grad", "layer1.kernel.grad"));
  CHECK(matches_pattern("layer?", "layer3"));
  CHECK_FALSE(matches_pattern(std::string(200, '*') + "b", std::string(200, 'a')));
}

TEST_CASE("a typo gets the nearest word, and nonsense gets the list") {
  const std::vector<std::string> words{"units", "activation", "use_bias"};
  CHECK(suggest("untis", words) == "did you mean 'units'?");
  CHECK(suggest("Activation", words) == "did you mean 'activation'?");
  CHECK(suggest("zzz", words) == "expected one of units, activation, use_bias");
}

TEST_CASE("a number must be all of its text") {
  CHECK(parse_integer("-12") == -12);
  CHECK(parse_count("0") == 0);
  CHECK(parse_real("1e-3") == 0.001);
  for (const char* text : {"", "-1", "1.5", "7 ", "+7", "9223372036854775808"}) CHECK_FALSE(parse_count(text));
  CHECK_FALSE(parse_real("1e-3x"));
}

TEST_CASE("splitting keeps empty parts") {
  CHECK(split_at("a,,bc,", ',') == std::vector<std::string>{"a", "", "bc", ""});
  CHECK(split_at("", ',') == std::vector<std::string>{""});
}

TEST_CASE("printable text keeps letters and defuses control characters") {
  CHECK(printable("größe\n") == "größe\n");
  CHECK(printable("\x1b[2J") == "\\x1b[2J");
  CHECK(printable("\xc2\x9b") == "\\xc2\\x9b");
  CHECK(printable("\xff\xc0\x80") == "\\xff\\xc0\\x80");
}

}  // namespace tapdbg
