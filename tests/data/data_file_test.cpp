#include "tapdbg/data/data_file.h"

#include <algorithm>
#include <catch2/catch.hpp>
#include <random>

#include "data/loading.h"
#include "tapdbg/formats/gzip.h"

namespace tapdbg {
namespace {

constexpr size_t kHashedBlock = 65536;

std::string random_letters(size_t count, std::mt19937& random) {
  std::string text(count, '\0');
  std::ranges::generate(text, [&] { return static_cast<char>('a' + random() % 26); });
  return text;
}

std::string next_bytes(ByteStream& stream, size_t count) {
  std::string bytes(count, '\0');
  bytes.resize(stream.read(bytes));
  return bytes;
}

TEST_CASE("a data file gives its content to any mix of reads and skips, the first time and again") {
  const Scratch scratch;
  const bool gzipped = GENERATE(false, true);
  const size_t size = GENERATE(as<size_t>(), 0, 1, kHashedBlock - 1, kHashedBlock, 5 * kHashedBlock + 1);
  std::mt19937 random(size);
  const std::string content = random_letters(size, random);
  const DataFile file(scratch.write("f", gzipped ? gzip_member(content) : content));
  for (int pass = 0; pass < 20; ++pass) {
    ByteStream stream = file.open();
    CHECK(stream.most_bytes_left() >= size);
    for (size_t at = 0; at < size;) {
      const size_t count = random() % (random() % 2 == 0 ? 100 : 3 * kHashedBlock);
      if (random() % 2 == 0) {
        stream.skip(count);
      } else {
        REQUIRE(next_bytes(stream, count) == content.substr(at, count));
      }
      at += count;
    }
    CHECK(next_bytes(stream, 1).empty());
  }
}

TEST_CASE("a data file gives no byte that has changed since it was first read") {
  const Scratch scratch;
  const bool gzipped = GENERATE(false, true);
  const size_t size = GENERATE(as<size_t>(), 3 * kHashedBlock, 3 * kHashedBlock + 9);
  std::mt19937 random(size);
  const std::string content = random_letters(size, random);
  const auto save = [&](const std::string& text) { return scratch.write("f", gzipped ? gzip_member(text) : text); };
  const DataFile file(save(content));
  const auto read_from = [&](size_t first) {
    ByteStream stream = file.open();
    stream.skip(first);
    return next_bytes(stream, size + 1);
  };
  REQUIRE(read_from(0) == content);

  std::string edited = content;
  edited[kHashedBlock] = '!';
  for (const std::string& other :
       {edited, content + "a", content.substr(0, size - 1), content.substr(0, kHashedBlock)}) {
    save(other);
    CHECK_THROWS_WITH(read_from(kHashedBlock), Catch::Contains("f: changed while it was in use"));
  }
  scratch.write("f", gzip_member(content).substr(0, kHashedBlock));
  CHECK_THROWS_WITH(read_from(0), Catch::Contains("f: changed while it was in use"));

  save(edited);
  CHECK(read_from(2 * kHashedBlock) == content.substr(2 * kHashedBlock));
  save(content);
  CHECK(read_from(0) == content);
}

TEST_CASE("held rows outlive an edit of their table, but are not shown with its new cells") {
  const Scratch scratch;
  scratch.write("t.csv", "a,y\n1,2\n3,4\n");
  const Data data(spec_of(scratch, R"("train": "@t.csv", "target": "y")"), 0);
  CHECK(data.train().open_sources()->read(1).cells[0] == "3");
  scratch.write("t.csv", "a,y\n1,2\n5,4\n");
  CHECK(read_samples(data.train()).x == std::vector<float>{1, 3});
  CHECK(data.train().locate(1, std::nullopt).line == 3);
  CHECK_THROWS_WITH(data.train().open_sources()->read(1), Catch::Contains("t.csv: changed while it was in use"));
}

}  // namespace
}  // namespace tapdbg
