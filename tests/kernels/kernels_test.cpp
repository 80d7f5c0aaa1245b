#include "tapdbg/kernels/kernels.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <catch2/catch.hpp>
#include <cmath>
#include <limits>
#include <numbers>
#include <random>
#include <thread>

#include "tapdbg/kernels/flush_subnormals.h"
#include "tapdbg/kernels/prefetcher.h"
#include "tapdbg/kernels/stats.h"
#include "tapdbg/kernels/thread_pool.h"

namespace tapdbg {
namespace {

constexpr float kInf = std::numeric_limits<float>::infinity();

Tensor normal_values(int64_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  Tensor tensor(Shape{count});
  for (float& value : tensor.floats()) value = normal(random);
  return tensor;
}

// Special values, ordinary ones, and random bit patterns of every size.
Tensor awkward_values(unsigned seed) {
  Tensor tensor = normal_values(3001, seed);
  std::mt19937 random(seed);
  const std::vector<float> special{0,    -0.0F, 1,     -1,   2,           -2,   0.5,   -3,
                                   88.5, -87,   1e-30, 3e38, 0.99999994F, kInf, -kInf, std::nanf("")};
  for (int64_t i = 0; i < tensor.size(); ++i) {
    float& value = tensor.floats()[i];
    if (i % 4 == 0) value = special[random() % special.size()];
    if (i % 4 == 1) value = std::bit_cast<float>(static_cast<uint32_t>(random()));
    if (i % 4 == 2) value *= 20;
  }
  flush_subnormals(tensor.floats());
  return tensor;
}

bool same_bits(std::span<const float> a, std::span<const float> b) {
  return std::ranges::equal(a, b, [](float p, float q) {
    return std::bit_cast<uint32_t>(p) == std::bit_cast<uint32_t>(q) || (std::isnan(p) && std::isnan(q));
  });
}

Tensor mapped(const Kernels& kernels, Map map, unsigned scalars = 0) {
  static std::array operands{awkward_values(1), awkward_values(2), awkward_values(3)};
  Tensor out(operands[0].shape());
  const FlushSubnormals flush;
  kernels.map(map, scalars)(operands[0].floats().data(), operands[1].floats().data(), operands[2].floats().data(),
                            out.floats().data(), out.size());
  return out;
}

// Within a relative error, or both too small for a normal float.
bool agrees(float found, double exact, double tolerance, double floor) {
  if (!std::isfinite(static_cast<float>(exact))) return same_bits({&found, 1}, std::array{static_cast<float>(exact)});
  return std::abs(found - exact) <= tolerance * std::abs(exact) + floor;
}

// By bisection, on a scale that finds tiny results too.
double inverse_erf(double y) {
  if (!(std::abs(y) < 1)) return std::abs(y) == 1 ? y * kInf : std::nan("");
  double low = 1e-60;
  double high = 6;
  for (int i = 0; i < 60; ++i) {
    const double middle = std::sqrt(low * high);
    (std::erf(middle) < std::abs(y) ? low : high) = middle;
  }
  return std::copysign(low, y);
}

std::vector<float> chained_product(const Product& p) {
  std::vector<float> out(p.m * p.n);
  for (int64_t i = 0; i < p.m * p.n; ++i)
    for (int64_t k = 0; k < p.k; ++k)
      out[i] = std::fma(p.a.data[i / p.n * p.a.row_stride + k * p.a.column_stride],
                        p.b.data[k * p.b.row_stride + i % p.n * p.b.column_stride], out[i]);
  return out;
}

}  // namespace

TEST_CASE("every element-wise kernel gives the portable bits on every instruction set") {
  for (const Kernels& kernels : available_kernels()) {
    for (const MapFacts& facts : kMaps) {
      const Map map = facts.map;
      for (unsigned scalars = 0; scalars < 1U << facts.arity; ++scalars) {
        CAPTURE(kernels.name, facts.name, scalars);
        CHECK(same_bits(mapped(kernels, map, scalars).floats(),
                        mapped(available_kernels().back(), map, scalars).floats()));
      }
    }
  }
}

TEST_CASE("functions agree with float64 at zeros, infinities, NaN and every size between") {
  struct Case {
    Map map;
    double (*exact)(double, double);
    double tolerance = 4e-7;
    double floor = 2e-38;
  };
  const std::vector<Case> cases{
      {Map::exp, [](double a, double) { return std::exp(a); }},
      {Map::expm1, [](double a, double) { return std::expm1(a); }},
      {Map::log, [](double a, double) { return std::log(a); }},
      {Map::log1p, [](double a, double) { return std::log1p(a); }},
      {Map::tanh, [](double a, double) { return std::tanh(a); }},
      {Map::sigmoid, [](double a, double) { return 1 / (1 + std::exp(-a)); }},
      {Map::softplus, [](double a, double) { return a > 40 ? a : std::log1p(std::exp(a)); }},
      {Map::normal_cdf, [](double a, double) { return std::erfc(-a / std::numbers::sqrt2) / 2; }, 1e-5},
      {Map::sin, [](double a, double) { return std::sin(a); }, 4e-7, 2e-7},
      {Map::cos, [](double a, double) { return std::cos(a); }, 4e-7, 2e-7},
      {Map::floor, [](double a, double) { return std::floor(a); }, 0},
      {Map::round, [](double a, double) { return std::nearbyint(a); }, 0},
      {Map::erf, [](double a, double) { return std::erf(a); }},
      {Map::erfinv, [](double a, double) { return inverse_erf(a); }, 1e-7},
      {Map::arctan2, [](double a, double b) { return std::atan2(a, b); }, 1e-7},
      {Map::relu, [](double a, double) { return a < 0 ? 0 : a; }, 0},
      {Map::power, [](double a, double b) { return std::pow(a, b); }, 1e-7},
      {Map::maximum, [](double a, double b) { return std::isnan(b) ? b : std::max(a, b); }, 0},
      {Map::minimum, [](double a, double b) { return std::isnan(b) ? b : std::min(a, b); }, 0},
  };
  Tensor a = awkward_values(1);
  Tensor b = awkward_values(2);
  for (const Case& each : cases) {
    Tensor found = mapped(active_kernels(), each.map);
    for (int64_t i = 0; i < a.size(); ++i) {
      const double exact = each.exact(a.floats()[i], b.floats()[i]);
      CAPTURE(each.map, a.floats()[i], b.floats()[i], found.floats()[i], exact);
      REQUIRE(agrees(found.floats()[i], exact, each.tolerance, each.floor));
    }
  }
}

TEST_CASE("Adam's kernel rounds as its operations do one by one") {
  std::mt19937 random(5);
  constexpr int64_t kCount = 45;
  const auto draw = [&](float least) {
    std::vector<float> values(4 * kWidestVector);
    for (float& value : values) value = std::uniform_real_distribution<float>(least, 1)(random);
    return values;
  };
  const std::vector<float> gradient = draw(-1);
  const std::vector<float> old_m = draw(-1);
  const std::vector<float> old_v = draw(0);
  const std::vector<float> old_weights = draw(-1);
  const bool applies = GENERATE(false, true);
  const std::array<float, 4> same{0.1F, 0.001F, 1e-7F, -0.003F};
  for (const Kernels& kernels : available_kernels()) {
    std::vector<float> m = old_m;
    std::vector<float> v = old_v;
    std::vector<float> weights = old_weights;
    std::vector<float> update(m.size());
    kernels.adam({m.data(), v.data(), m.data(), v.data(), same.data(), &same[1], &same[2], &same[3], weights.data(),
                  applies ? weights.data() : nullptr},
                 gradient.data(), update.data(), 0, kCount);
    for (int64_t i = 0; i < kCount; ++i) {
      CAPTURE(kernels.name, i);
      CHECK(m[i] == std::fma(gradient[i] - old_m[i], same[0], old_m[i]));
      CHECK(v[i] == std::fma(gradient[i] * gradient[i] - old_v[i], same[1], old_v[i]));
      CHECK(update[i] == m[i] * same[3] / (std::sqrt(v[i]) + same[2]));
      CHECK(weights[i] == (applies ? old_weights[i] + update[i] : old_weights[i]));
    }
  }
}

TEST_CASE("a bias is added in place to any range of elements, and to no others") {
  const int64_t width = GENERATE(16, 17, 45, 64, 100);
  const auto [first, count] = GENERATE(table<int64_t, int64_t>({{0, 300}, {48, 1}, {32, 211}}));
  const bool rectified = GENERATE(false, true);
  Tensor row = normal_values(width, 1);
  Tensor values = normal_values(320, 2);
  values.floats()[48] = NAN;
  for (const Kernels& kernels : available_kernels()) {
    Tensor result = values;
    float* const range = result.floats().data() + first;
    kernels.add_bias({row.floats().data(), width, rectified}, range, range, first, count);
    for (int64_t i = 0; i < values.size(); ++i) {
      const float sum = values.floats()[i] + row.floats()[i % width];
      const float changed = rectified && sum <= 0 ? 0 : sum;
      const float expected = i >= first && i < first + count ? changed : values.floats()[i];
      CAPTURE(kernels.name, i);
      REQUIRE((i == 48 ? std::isnan(result.floats()[i]) : result.floats()[i] == expected));
    }
  }
}

TEST_CASE("a product is one chain of fused multiply-adds, at any size and layout") {
  const auto [m, n, k] = GENERATE(table<int64_t, int64_t, int64_t>({{1, 1, 1},
                                                                    {3, 2, 0},
                                                                    {5, 3, 7},
                                                                    {7, 17, 3},
                                                                    {13, 33, 19},
                                                                    {11, 67, 300},
                                                                    {271, 69, 5},
                                                                    {8, 9, 523},
                                                                    {2, 300, 31},
                                                                    {7, 131, 1031},
                                                                    {8, 2300, 3},
                                                                    {277, 65, 1024}}));
  Tensor a = normal_values(m * k, 4);
  Tensor b = normal_values(k * n, 5);
  for (const int transposed : {0, 1, 2, 3}) {
    Product product{{a.floats().data(), k, 1}, {b.floats().data(), n, 1}, nullptr, n, m, n, k};
    if (transposed & 1) product.a = {a.floats().data(), 1, m};
    if (transposed & 2) product.b = {b.floats().data(), 1, k};
    std::vector<float> expected = chained_product(product);
    expected.push_back(7);  // Nothing may be written past the end.
    for (const Kernels& kernels : available_kernels()) {
      CAPTURE(kernels.name, m, n, k, transposed);
      Tensor out(Shape{m * n + 1});
      std::ranges::fill(out.floats(), 7);
      product.out = out.floats().data();
      kernels.multiply(product, nullptr);
      CHECK(same_bits(out.floats(), expected));
    }
  }
}

TEST_CASE("a product prefetches all of its own share of each tensor and no more, and changes no value") {
  const int64_t page = sysconf(_SC_PAGESIZE) / int64_t{sizeof(float)};
  constexpr int64_t kPages = 12;
  Tensor a = normal_values(int64_t{60} * 64, 4);
  Tensor b = normal_values(int64_t{64} * 64, 5);
  Tensor out(Shape{60, 64});
  const Product product{{a.floats().data(), 64, 1}, {b.floats().data(), 64, 1}, out.floats().data(), 64, 60, 64, 64};
  for (const Kernels& kernels : available_kernels()) {
    // A fresh page is in memory only once it has been touched.
    const size_t bytes = kPages * page * sizeof(float);
    void* const fresh = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(fresh, bytes, MADV_NOHUGEPAGE);
    const std::span pages(static_cast<float*>(fresh), kPages * page);
    Tensor values = awkward_values(8);
    const std::array tensors{pages.first(8 * page), values.floats(), pages.last(4 * page)};
    Prefetcher prefetcher(Prefetcher::Mode::claim, tensors, 1, 3, 4, 2.0 * 60 * 64 * 64);
    kernels.multiply(product, &prefetcher);
    std::array<unsigned char, kPages> touched{};
    mincore(fresh, bytes, touched.data());
    munmap(fresh, bytes);
    CHECK(touched == std::array<unsigned char, kPages>{0, 0, 1, 1, 1, 1, 0, 0, 0, 1, 1, 0});
    CHECK(same_bits(values.floats(), awkward_values(8).floats()));
    CHECK(same_bits(out.floats(), chained_product(product)));
  }
}

TEST_CASE("reductions give the portable bits on every instruction set") {
  const AxisView lines =
      GENERATE(AxisView{5, 3, 1}, AxisView{3, 37, 1}, AxisView{1, 9001, 1}, AxisView{2, 7, 3}, AxisView{2, 5, 155});
  Tensor in = normal_values(lines.outer * lines.length * lines.inner, 6);
  for (const Reduction reduction : {Reduction::sum, Reduction::max, Reduction::min}) {
    const auto reduced = [&](const Kernels& kernels) {
      Tensor out(Shape{lines.outer * lines.inner});
      kernels.reduce(reduction, in.floats().data(), lines, 0, lines.inner, out.floats().data());
      return out;
    };
    for (const Kernels& kernels : available_kernels())
      CHECK(same_bits(reduced(kernels).floats(), reduced(available_kernels().back()).floats()));
  }
}

TEST_CASE("vector draws are Random123's Threefry") {
  const RandomStream stream(12, "dropout");
  const uint64_t step = uint64_t{5} << 40 | 9;
  std::vector<float> expected;
  for (uint64_t i = 64; i < 64 + 150; ++i)
    expected.push_back(static_cast<float>(stream.words(step, i / 64 * 16 + i % 16).at(i / 16 % 4) >> 8) * 0x1p-24F);
  for (const Kernels& kernels : available_kernels()) {
    Tensor out(Shape{150});
    kernels.uniform(stream, step, 64, out.size(), out.floats().data());
    CHECK(same_bits(out.floats(), expected));
  }
}

TEST_CASE("the finite check sees each element, and not the padding") {
  for (const Kernels& kernels : available_kernels()) {
    for (int64_t bad = 0; bad < 70; ++bad) {
      Tensor values = normal_values(70, 7);
      values.floats()[bad] = bad % 2 == 0 ? kInf : std::nanf("");
      CHECK(kernels.all_finite(values.floats().data(), bad));
      CHECK_FALSE(kernels.all_finite(values.floats().data(), bad + 1));
    }
  }
}

TEST_CASE("statistics cover the finite elements, and neither overflow nor cancel") {
  const auto stats_of = [](std::vector<float> values) {
    return compute_stats(Tensor({std::ssize(values)}, values).view());
  };
  const Stats mixed = stats_of({0, 1, 2, 0, kInf, std::nanf("")});
  CHECK(std::tuple(mixed.min, mixed.max, mixed.mean, mixed.zeros, mixed.nan, mixed.inf) ==
        std::tuple(0.0, 2.0, 0.75, 2, 1, 1));
  CHECK(mixed.std == Approx(0.8291562));
  CHECK(stats_of({1e30F, -1e30F}).std == Approx(1e30));
  CHECK(stats_of({16777216, 16777218}).std == 1);
  CHECK(stats_of(std::vector<float>(1001, 0.1F)).std == 0);
  CHECK(stats_of({kInf}).finite == 0);
}

TEST_CASE("statistics are the same bits on any number of threads", "[threads]") {
  const Tensor values = normal_values(100003, 8);
  ThreadPool pool(5);
  const Stats alone = compute_stats(values.view());
  const Stats shared = compute_stats(values.view(), &pool);
  CHECK(std::tuple(alone.mean, alone.std, alone.min, alone.max) ==
        std::tuple(shared.mean, shared.std, shared.min, shared.max));
  CHECK(alone.std == Approx(1).epsilon(0.01));
}

TEST_CASE("shared chunks are each done once, and fit at a home that no other thread has", "[threads]") {
  const int threads = GENERATE(1, 2, 5);
  const int64_t count = GENERATE(3, 11, 64, 1001);
  const int64_t chunk = GENERATE(1, 4, 2000);
  ThreadPool pool(threads);
  std::vector<int> done(count);
  std::vector<std::atomic<int>> users(count);
  std::atomic<bool> collided = false;
  pool.share(count, chunk, 1'000'000, [&](int64_t first, int64_t last, int64_t home) {
    for (int64_t i = first; i < last; ++i) {
      if (users.at(home + i - first)++ > 0) collided = true;
      ++done[i];
    }
    std::this_thread::yield();
    for (int64_t i = first; i < last; ++i) --users[home + i - first];
  });
  CHECK(std::ranges::count(done, 1) == count);
  CHECK(!collided);
}

TEST_CASE("a thread that has done its chunks takes those of one that is held up", "[threads]") {
  constexpr int64_t kCount = 20;
  ThreadPool pool(2);
  std::atomic<int64_t> done = 0;
  std::vector<int64_t> homes(kCount, -1);
  pool.share(kCount, 1, 1'000'000, [&](int64_t first, int64_t, int64_t home) {
    while (first == 0 && done < kCount - 1) std::this_thread::yield();
    homes[first] = home;
    ++done;
  });
  CHECK(std::ranges::count(homes, kCount / 2) >= kCount - 1);
}

TEST_CASE("a pool does each item once, with subnormals flushed", "[threads]") {
  ThreadPool pool(GENERATE(2, 5));
  const FlushSubnormals flush;
  std::vector<float> visits(1000);
  volatile float smallest = std::numeric_limits<float>::min();
  for (int job = 0; job < 300; ++job) {
    pool.split(std::ssize(visits), 16, 1'000'000, [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i)
        visits[i] += first % 16 == 0 && std::bit_cast<uint32_t>(smallest / 2) == 0 ? 1 : 0;
    });
  }
  CHECK(std::ranges::count(visits, 300) == 1000);
}

}  // namespace tapdbg
