#include "tapdbg/json/number_text.h"

#include <array>
#include <bit>
#include <catch2/catch.hpp>
#include <charconv>
#include <cmath>
#include <limits>
#include <random>

#include "tapdbg/json/json_line.h"

namespace tapdbg {
namespace {

std::string text_of(float value) {
  std::array<char, kNumberRoom> text;
  return {text.data(), write_float(text.data(), value)};
}

std::string standard_text_of(float value) {
  std::array<char, kNumberRoom> text;
  return {text.data(), std::to_chars(text.begin(), text.end(), value).ptr};
}

// Counts the floats, one in `stride`, whose text is not the standard library's.
int64_t disagreements(uint32_t stride) {
  int64_t count = 0;
  for (uint32_t bits = 1; bits < 0x7f800000; bits += stride) {
    const auto value = std::bit_cast<float>(bits);
    if (value != 7.038531e-26F && text_of(value) != standard_text_of(value)) ++count;
  }
  return count;
}

TEST_CASE("floats get the shortest text") {
  CHECK(disagreements(10007) == 0);
  // Short decimals and exact ties are rare among random bits.
  for (int whole = 1; whole < 1200; ++whole) {
    for (const float value : {whole * 1e-7F, whole / 1e4F, whole / -1e2F, whole * 100.0F, 1024 + whole / 512.0F})
      if (text_of(value) != standard_text_of(value)) FAIL(standard_text_of(value) << " became " << text_of(value));
  }
}

TEST_CASE("every float gets the shortest text", "[.exhaustive]") { CHECK(disagreements(1) == 0); }

TEST_CASE("floats that readers of JSON get wrong") {
  CHECK(text_of(0.0F) == "0");
  CHECK(text_of(-0.0F) == "-0.0");
  CHECK(text_of(std::nanf("")) == "\"NaN\"");
  CHECK(text_of(-std::numeric_limits<float>::infinity()) == "\"-Infinity\"");
  CHECK(text_of(1e20F) == "1e+20");
  CHECK(static_cast<float>(std::stod(text_of(-7.038531e-26F))) == -7.038531e-26F);
  CHECK(JsonLine().add("x", 123456789012345678901.0).str() == "{\"x\":1.2345678901234568e+20}\n");
}

TEST_CASE("a run of floats reads as each does alone, and stays in its room") {
  std::mt19937 random(1);
  for (size_t size = 0; size < 200; ++size) {
    std::vector<float> values(size);
    std::string expected;
    for (float& value : values) {
      if (random() % 8 >= size % 9) value = std::bit_cast<float>(static_cast<uint32_t>(random()));
      expected += text_of(value) + ",";
    }
    std::vector<char> text(size * (kLongestFloat + 1) + kNumberRoom);
    REQUIRE(std::string(text.data(), write_floats(text.data(), values)) == expected);
  }
}

TEST_CASE("a JSON line takes every kind of value") {
  const std::vector<std::optional<int64_t>> shape{std::nullopt, 10};
  JsonLine line("name");
  line.add("text", "a\"\\\n\x01é\xff").add("shape", shape).add("none", std::vector<float>()).add("yes", true);
  line.add("inner", JsonLine().add("a", 0.1F).add("b", 0.1).add("c", nullptr)).add_raw("raw", "[1]");
  line.add_if_present("absent", std::optional<int>()).add("size", std::numeric_limits<uint64_t>::max());
  CHECK(line.str() == R"({"type":"name","text":"a\"\\\n\u0001é\ufffd","shape":[null,10],"none":[],"yes":true,)"
                      R"("inner":{"a":0.1,"b":0.1,"c":null},"raw":[1],"size":18446744073709551615})"
                      "\n");
}

}  // namespace
}  // namespace tapdbg
