#include <algorithm>
#include <catch2/catch.hpp>
#include <random>
#include <thread>

#include "data/loading.h"
#include "tapdbg/formats/npy.h"

namespace tapdbg {
namespace {

// Row r holds x = (r, -r) and y = r % 3, in files of uneven sizes. In the tables, every seventh row has a gap.
constexpr std::array kPartSizes{13, 0, 40, 1, 27, 19};
constexpr int kAllRows = 100;

std::string write_parts(const Scratch& scratch, bool tables) {
  int row = 0;
  for (size_t part = 0; part < kPartSizes.size(); ++part) {
    std::string text = "a,b,y\n";
    std::vector<float> x;
    for (int i = 0; i < kPartSizes.at(part); ++i, ++row) {
      text += fmt::format("{},{},class{}\n", row, row % 7 == 6 ? "" : std::to_string(-row), row % 3);
      x.insert(x.end(), {static_cast<float>(row), static_cast<float>(-row)});
    }
    scratch.write(fmt::format("x{}.csv", part), text);
    scratch.write(fmt::format("x{}.npy", part), encode_npy(Tensor({kPartSizes.at(part), 2}, x).view()));
  }
  std::vector<float> y(kAllRows);
  for (int i = 0; i < kAllRows; ++i) y[i] = static_cast<float>(i % 3);
  scratch.write("y0.npy", encode_npy(Tensor({30}, std::span(y).first(30)).view()));
  scratch.write("y1.npy", encode_npy(Tensor({70}, std::span(y).subspan(30)).view()));
  return tables ? R"("train": "@x*.csv", "target": "y")" : R"("train": {"x": "@x*.npy", "y": "@y*.npy"})";
}

std::vector<int64_t> sorted_rows(std::vector<int64_t> rows) {
  std::ranges::sort(rows);
  return rows;
}

TEST_CASE("unshuffled, streaming changes no value") {
  const Scratch scratch;
  const std::string keys =
      write_parts(scratch, GENERATE(true, false)) +
      GENERATE(R"(, "missing": "drop", "validation": 0.3)", R"(, "missing": "mean", "validation": {"last": 0.3})");
  const Data held(spec_of(scratch, keys), 5);
  const Data streamed(spec_of(scratch, keys + fmt::format(R"(, "memory": {})", GENERATE(1, 400, 2000))), 5);
  CHECK(read_samples(streamed.train()) == read_samples(held.train()));
  CHECK(read_samples(*streamed.validation()) == read_samples(*held.validation()));
  CHECK(streamed.train().locate(55, Cell{0, 1}).file.starts_with(scratch.path("x4")));
}

TEST_CASE("a shuffled pass has each row once, and any part of it can be read at any time") {
  const Scratch scratch;
  const Data data(
      spec_of(scratch, write_parts(scratch, GENERATE(true, false)) + R"(, "missing": "drop", "validation": 0.2)" +
                           GENERATE("", R"(, "memory": "1KiB")")),
      1);
  Dataset& train = data.train();
  std::vector<Samples> passes;
  for (int64_t epoch = 0; epoch < 3; ++epoch) {
    const Samples& pass = passes.emplace_back(read_samples(train, {true, epoch}));
    CHECK(sorted_rows(pass.rows) == read_samples(train).rows);
    for (size_t i = 0; i < pass.rows.size(); ++i)
      REQUIRE((pass.x[2 * i] == pass.rows[i] && pass.y[i] == pass.rows[i] % 3));
  }
  CHECK(passes[0].rows != passes[1].rows);

  const Data copy(data);  // NOLINT(performance-unnecessary-copy-initialization): the copy is what is tested.
  std::mt19937 random(3);
  for (int trial = 0; trial < 100; ++trial) {
    const auto epoch = static_cast<int64_t>(random() % 3);
    const auto first = static_cast<int64_t>(random() % (train.size() - 25));
    const auto expected = passes[epoch].rows.begin() + first;
    REQUIRE(read_samples(copy.train(), {true, epoch}, first, 25).rows == std::vector(expected, expected + 25));
  }
}

TEST_CASE("copies read at once", "[threads]") {
  const Scratch scratch;
  const Data data(spec_of(scratch, write_parts(scratch, true) + R"(, "missing": "drop", "memory": 500)"), 1);
  Samples other;
  std::thread reader([&] { other = read_samples(Data(data).train(), {true, 1}); });
  const Samples own = read_samples(data.train(), {true, 1});
  reader.join();
  CHECK(own == other);
}

TEST_CASE("the validation split rounds as Keras does, and a random one favours no row") {
  const Scratch scratch;
  const std::string keys = write_parts(scratch, false) + R"(, "validation": )";
  // In floating point, 100 * (1 - 0.9) is just under 10.
  CHECK(Data(spec_of(scratch, keys + R"({"last": 0.9})"), 0).train().size() == 9);
  CHECK(read_samples(*Data(spec_of(scratch, keys + R"({"last": 0.025})"), 0).validation()).rows ==
        std::vector<int64_t>{97, 98, 99});
  CHECK(Data(spec_of(scratch, keys + "0"), 0).validation() == nullptr);
  CHECK_THROWS_WITH(Data(spec_of(scratch, keys + "0.999"), 0), Catch::Contains("none for training"));

  std::vector<int> times_held(kAllRows);
  for (uint64_t seed = 0; seed < 100; ++seed) {
    const Data data(spec_of(scratch, keys + "0.5"), seed);
    std::vector<int64_t> rows = read_samples(*data.validation()).rows;
    REQUIRE(rows.size() == 50);
    for (const int64_t row : rows) ++times_held[row];
    std::ranges::copy(read_samples(data.train()).rows, std::back_inserter(rows));
    rows = sorted_rows(rows);
    REQUIRE((rows.size() == kAllRows && std::ranges::adjacent_find(rows) == rows.end()));
  }
  CHECK(std::ranges::min(times_held) > 28);
  CHECK(std::ranges::max(times_held) < 72);
}

TEST_CASE("a file that shrinks under a stream is an error, and any change moves its fingerprint") {
  const Scratch scratch;
  const Data data(spec_of(scratch, write_parts(scratch, true) + R"(, "missing": "keep", "memory": 500)"), 1);
  const auto before = data.fingerprints();
  scratch.write("x2.csv", "a,b,y\n1,2,class0\n");
  CHECK_THROWS_WITH(read_samples(data.train()), Catch::Contains("x2.csv: changed"));
  const auto after = data.fingerprints();
  REQUIRE(after.size() == kPartSizes.size());
  for (size_t i = 0; i < after.size(); ++i) CHECK((after[i].hash != before[i].hash) == (i == 2));
}

TEST_CASE("memory is a size with a unit") {
  const Scratch scratch;
  const auto memory = [&](const std::string& size) {
    return spec_of(scratch, R"("train": "a", "memory": )" + size).memory;
  };
  CHECK(memory(R"("64MiB")") == 64 << 20);
  CHECK(memory(R"("1.5 kB")") == 1500);
  CHECK(memory(R"("2G")") == uint64_t{2} << 30);
  for (const char* bad : {R"("lots")", R"("64 MiBs")", R"("-1GiB")", R"("MiB")", "0", "true"})
    CHECK_THROWS_WITH(memory(bad), Catch::Contains("data.memory"));
  CHECK_THAT(Options::describe(read_data_spec), Catch::Contains(R"("required":["train"])"));
}

}  // namespace
}  // namespace tapdbg
