#include "tapdbg/kernels/convolution.h"

#include <algorithm>
#include <catch2/catch.hpp>
#include <cmath>
#include <functional>
#include <random>

#include "tapdbg/base/tensor.h"

namespace tapdbg {
namespace {

Tensor random_floats(int64_t count, std::mt19937& random) {
  Tensor tensor(Shape{count});
  for (float& value : tensor.floats()) value = static_cast<float>(random() % 2001) / 997 - 1;
  return tensor;
}

// Small ones with every option, and then one for each way in which large ones are divided.
Convolution convolution_number(int number, std::mt19937& random) {
  const auto up_to = [&](int64_t most) { return static_cast<int64_t>(random() % most) + 1; };
  const auto same = [](int64_t size) { return WindowAxis{size, size, 3, 1, 1, 1}; };
  const std::vector<Convolution> large{
      {{3, {WindowAxis{}, same(37), same(41)}, 3}, 21, 1},  // Many bands and parts.
      {{1, {WindowAxis{}, same(3), same(5)}, 128}, 90, 1},  // Deep, with spaced pixels, and split by columns.
      {{2, {same(9), same(14), same(13)}, 19}, 19, 19},
      {{1, {WindowAxis{}, WindowAxis{}, WindowAxis{3000, 1498, 3, 2, 2, 0}}, 6}, 4, 2},
  };
  if (number < std::ssize(large)) return large[number];
  Convolution convolution{.windows = {.samples = up_to(3)}};
  for (int64_t i = up_to(3) - 1; i < 3; ++i) {
    WindowAxis& axis = convolution.windows.axes.at(i);
    axis = {up_to(7), up_to(5), up_to(3), up_to(3), up_to(2), up_to(4) - 1};
  }
  const bool depthwise = number % 4 == 0;
  convolution.groups = depthwise ? up_to(40) : up_to(2);
  convolution.windows.channels = convolution.groups * (depthwise ? 1 : up_to(20));
  convolution.filters = convolution.groups * (depthwise ? 1 : up_to(36));
  return convolution;
}

Tensor second_factor(const Kernels&, const KernelProduct&, const Tensor& upstream) { return Tensor(upstream.view()); }

Tensor second_factor(const Kernels& kernels, const ImageProduct& product, const Tensor& kernel) {
  const PackedFactor& layout = product.kernel();
  Tensor packed(Shape{layout.size()});
  for (const auto [first, last] : {Interval{1, layout.pieces()}, Interval{0, 1}})
    layout.pack(kernels, kernel.view().floats().data(), packed.floats().data(), first, last);
  return packed;
}

// Runs all pieces with every instruction set, whole and in uneven ranges from the last to the first.
template <typename PatchProduct>
Tensor result_of(const PatchProduct& product, const Tensor& a, const Tensor& b, int64_t size) {
  const auto run = [&](const Kernels& kernels, int64_t range) {
    Tensor out(Shape{size});
    std::ranges::fill(out.floats(), 77.0F);
    const Tensor factor = second_factor(kernels, product, b);
    for (int64_t first = (product.pieces() - 1) / range * range; first >= 0; first -= range)
      product.run(kernels, a.view().floats().data(), factor.view().floats().data(), out.floats().data(), first,
                  std::min(product.pieces(), first + range));
    return out;
  };
  Tensor whole = run(available_kernels().front(), product.pieces());
  for (const Kernels& kernels : available_kernels()) {
    const Tensor divided = run(kernels, (product.pieces() / 3 / product.grain() + 1) * product.grain());
    REQUIRE(std::ranges::equal(divided.view().bytes(), whole.view().bytes()));
  }
  return whole;
}

void check_elements(const Tensor& result, int64_t count, std::mt19937& random,
                    const std::function<float(int64_t)>& expected) {
  for (int i = 0; i < 24; ++i) {
    const int64_t element = i < 2 ? i * (count - 1) : static_cast<int64_t>(random() % count);
    REQUIRE(result.view().floats()[element] == expected(element));
  }
}

}  // namespace

TEST_CASE("each form of convolution sums in the documented order, however it is divided") {
  const int number = GENERATE(range(0, 80));
  CAPTURE(number);
  std::mt19937 random(number);
  const Convolution convolution = convolution_number(number, random);
  const Windows& windows = convolution.windows;
  const int64_t channels = windows.channels;
  const int64_t filters = convolution.filters;
  const int64_t depth = convolution.group_channels();
  const int64_t width = convolution.group_filters();
  Tensor x = random_floats(windows.samples * windows.pixels_per_sample() * channels, random);
  Tensor w = random_floats(convolution.kernel_rows() * filters, random);
  Tensor y = random_floats(windows.count() * filters, random);
  const auto under = [&](int64_t window, int64_t row, int64_t filter) {
    const int64_t pixel = windows.pixel(window, row / depth);
    return pixel < 0 ? 0 : x.floats()[pixel * channels + filter / width * depth + row % depth];
  };

  check_elements(result_of(ImageProduct::forward(convolution), x, w, y.size()), y.size(), random, [&](int64_t i) {
    float sum = 0;
    for (int64_t row = 0; row < convolution.kernel_rows(); ++row)
      sum = std::fma(under(i / filters, row, i % filters), w.floats()[row * filters + i % filters], sum);
    return sum;
  });

  check_elements(result_of(ImageProduct::input_gradient(convolution), y, w, x.size()), x.size(), random,
                 [&](int64_t i) {
                   const int64_t group = i % channels / depth;
                   float sum = 0;
                   for (int64_t tap = 0; tap < windows.taps(); ++tap) {
                     const int64_t window = windows.window(i / channels, tap);
                     for (int64_t filter = group * width; window >= 0 && filter < (group + 1) * width; ++filter)
                       sum = std::fma(y.floats()[window * filters + filter],
                                      w.floats()[(tap * depth + i % depth) * filters + filter], sum);
                   }
                   return sum;
                 });

  const KernelProduct product(convolution);
  const int64_t parts = product.parts();
  if (number == 0) CHECK(parts == 4);
  check_elements(result_of(product, x, y, parts * w.size()), parts * w.size(), random, [&](int64_t i) {
    const int64_t part = i / w.size();
    float total = 0;
    const int64_t end = (part + 1) * windows.count() / parts;
    for (int64_t first = part * windows.count() / parts; first < end; first += 128) {
      float sum = 0;
      for (int64_t window = first; window < std::min(end, first + 128); ++window)
        sum = std::fma(under(window, i % w.size() / filters, i % filters), y.floats()[window * filters + i % filters],
                       sum);
      total += sum;
    }
    return total;
  });
}

}  // namespace tapdbg
