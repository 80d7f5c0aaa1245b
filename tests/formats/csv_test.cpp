#include <bit>
#include <catch2/catch.hpp>
#include <cmath>
#include <random>

#include "tapdbg/base/error.h"
#include "tapdbg/formats/csv_cell.h"
#include "tapdbg/formats/csv_splitter.h"

namespace tapdbg {
namespace {

CsvSplitter splitter_over(std::string_view text, char separator = ',') {
  return {TextStream(ByteStream::over(text, "t")), separator};
}

TEST_CASE("random cells come back with their lines, wherever a block of the file ends") {
  constexpr std::string_view kAlphabet = "ab1.,;\" \n";
  const std::string line_end = GENERATE("\n", "\r\n", "\r");
  std::mt19937 random(7);
  std::string text;
  std::vector<std::pair<int64_t, std::vector<std::string>>> expected;
  for (int64_t line = 1; text.size() < 200'000; ++line) {
    auto& cells = expected.emplace_back(line, std::vector<std::string>{"r"}).second;
    text += "r";
    for (auto count = random() % 4; count > 0; --count) {
      std::string& cell = cells.emplace_back();
      std::string quoted;
      for (auto length = random() % 9; length > 0; --length) {
        cell += kAlphabet[random() % kAlphabet.size()];
        quoted.append(cell.back() == '"' ? 2 : 1, cell.back());
        line += cell.back() == '\n' ? 1 : 0;
      }
      text += cell.find_first_of(",\" \n") == std::string::npos ? "," + cell : ",\"" + quoted + "\"";
    }
    text += line_end;
  }
  decltype(expected) found;
  for (CsvSplitter splitter = splitter_over(text); splitter.next();)
    found.emplace_back(splitter.line(), std::vector<std::string>(splitter.cells().begin(), splitter.cells().end()));
  CHECK((found == expected));
}

TEST_CASE("numbers that are converted while splitting have the bits that strtod gives") {
  std::mt19937_64 random(11);
  int converted = 0;
  for (int trial = 0; trial < 20'000; ++trial) {
    std::string cell = fmt::format("{:020}", random()).substr(2, 1 + random() % 18);
    if (const size_t point = random() % (cell.size() + 1); point < cell.size()) cell.insert(point, ".");
    if (random() % 2 == 0) cell.insert(0, "-");
    const double exact = std::strtod(cell.c_str(), nullptr);
    if (parse_number(cell, {}) != exact) FAIL(cell);
    CsvSplitter splitter(cell, "t", ',');
    if (!splitter.next() || std::isnan(splitter.numbers()[0])) continue;
    if (std::bit_cast<uint32_t>(splitter.numbers()[0]) != std::bit_cast<uint32_t>(static_cast<float>(exact)))
      FAIL(cell);
    ++converted;
  }
  CHECK(converted > 15'000);
}

TEST_CASE("only numbers are numbers") {
  for (const char* text : {"-", ".", "1.2.3", "1e", "--1", "+-1", "0x10", "1 2", "1,", "12%", "1,23,456", "-true"}) {
    INFO(text);
    CHECK(kind_of_cell(text) == CellKind::text);
    CsvSplitter splitter = splitter_over(text, ';');
    CHECK((splitter.next() && std::isnan(splitter.numbers()[0])));
  }
  CHECK(parse_number("1e999", {}) == INFINITY);
  CHECK(parse_number("-Infinity", {}) == -INFINITY);
  CHECK(parse_number("1.234.567,5", {.decimal = ',', .grouped = true}) == 1234567.5);
  CHECK(parse_number("0,125", {.either_mark = true}) == 0.125);
  CHECK_FALSE(parse_number("1,125", {.either_mark = true}));
}

TEST_CASE("UTF-16 becomes UTF-8, and a pair of surrogates one character") {
  using namespace std::string_literals;
  for (const std::string& text : {"\xfe\xff\0\xe9\xd8\x3d\xde\0"s, "\xff\xfe\xe9\0\x3d\xd8\0\xde"s}) {
    TextStream stream(ByteStream::over(text, "t"));
    std::string decoded;
    while (stream.append_to(decoded, 1)) {
    }
    CHECK(decoded == "é😀");
  }
  CHECK(normalize_text("\x80 \xe9") == "€ é");
}

TEST_CASE("a row past a limit is refused") {
  CHECK_THROWS_WITH(splitter_over("\"" + std::string(kMaxLineBytes + 1, 'x')).next(),
                    Catch::Contains("t:1: the row is longer"));
  CHECK_THROWS_WITH(splitter_over(std::string(kMaxColumns, ',')).next(), Catch::Contains("more columns"));
}

}  // namespace
}  // namespace tapdbg
