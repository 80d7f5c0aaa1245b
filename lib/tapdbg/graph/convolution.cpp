#include "tapdbg/kernels/convolution.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "tapdbg/base/error.h"
#include "tapdbg/base/machine.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/graph/packing.h"
#include "tapdbg/graph/windows.h"

namespace tapdbg {
namespace {

// A convolution ties three tensors together. Each of its forms computes one of them from the other two, and the
// gradient of any form is another.
enum Party : uint8_t { kImages, kResult, kKernel };
using Parties = std::array<Expr, 3>;

// The inputs of a form. The first is the one that is padded.
std::array<Party, 2> inputs_for(Party computed) {
  if (computed == kKernel) return {kImages, kResult};
  return {computed == kResult ? kImages : kResult, kKernel};
}

Expr compute(Party party, const Convolution& convolution, const Parties& others);

// The element of each party in one multiply-add. It is negative for padding.
using Term = std::array<int64_t, 3>;

// The multiply-adds that make one element of a party, in the order of its sum.
template <typename Visit>
void for_each_term(const Convolution& convolution, Party party, int64_t element, const Visit& visit) {
  const Windows& windows = convolution.windows;
  const int64_t filters = convolution.filters;
  const int64_t depth = convolution.group_channels();
  const int64_t width = convolution.group_filters();
  const auto term = [&](int64_t pixel, int64_t window, int64_t row, int64_t filter) {
    visit(Term{pixel * windows.channels + filter / width * depth + row % depth, window * filters + filter,
               row * filters + filter});
  };
  if (party == kKernel) {
    const int64_t row = element / filters;
    for (int64_t window = 0; window < windows.count(); ++window)
      term(windows.pixel(window, row / depth), window, row, element % filters);
    return;
  }
  for (int64_t tap = 0; tap < windows.taps(); ++tap) {
    if (party == kResult) {
      const int64_t pixel = windows.pixel(element / filters, tap);
      for (int64_t i = 0; i < depth; ++i) term(pixel, element / filters, tap * depth + i, element % filters);
    } else {
      const int64_t pixel = element / windows.channels;
      const int64_t channel = element % windows.channels;
      const int64_t window = windows.window(pixel, tap);
      for (int64_t i = 0; i < width; ++i)
        term(pixel, window, tap * depth + channel % depth, channel / depth * width + i);
    }
  }
}

int64_t cycles_of(const Convolution& convolution) {
  const int64_t columns = convolution.is_depthwise()
                              ? 2 * convolution.filters
                              : convolution.groups * std::max(convolution.group_filters(), kWidestVector);
  const double cycles = static_cast<double>(convolution.windows.count()) *
                        static_cast<double>(convolution.kernel_rows()) * static_cast<double>(columns) / 16;
  return static_cast<int64_t>(std::min(cycles, 1e15));
}

class ConvolutionForm : public Op {
 public:
  ConvolutionForm(const Convolution& convolution, Party computed) : convolution_(convolution), computed_(computed) {}

  std::string describe() const override {
    constexpr std::array kNames{"conv_transpose", "conv", "conv_kernel_gradient"};
    return fmt::format("{} {} groups={}", kNames.at(computed_), describe_windows(convolution_.windows),
                       convolution_.groups);
  }
  Attributes attributes() const override {
    Attributes numbers = attributes_of(convolution_.windows);
    numbers.insert(numbers.end(), {computed_, convolution_.groups});
    return numbers;
  }
  Family family() const override { return Family::matrix_product; }

  bool passes_gradient(size_t input) const override { return input < 2; }
  Expr gradient(Expr node, Expr upstream, size_t input) const override {
    const std::array<Party, 2> inputs = inputs_for(computed_);
    Parties parties;
    parties.at(computed_) = upstream;
    for (size_t i = 0; i < inputs.size(); ++i) parties.at(inputs.at(i)) = node->inputs[i];
    return compute(inputs.at(input), convolution_, parties);
  }

  // The two lists pair up. The kernel's gradient multiplies padding, so there a factor that meets nothing else matters
  // if it is not finite, and then ends the second.
  std::vector<int64_t> sources(Expr node, int64_t element, size_t input, const Values& values) const override {
    if (!passes_gradient(input)) return {};
    const std::array<Party, 2> inputs = inputs_for(computed_);
    std::vector<int64_t> paired;
    std::vector<int64_t> unpaired;
    for_each_term(convolution_, computed_, element, [&](const Term& term) {
      const int64_t source = term.at(inputs.at(input));
      if (term.at(inputs[0]) >= 0) {
        paired.push_back(source);
      } else if (computed_ == kKernel && input == 1 && !std::isfinite(values(node->inputs[1]).at(source))) {
        unpaired.push_back(source);
      }
    });
    paired.insert(paired.end(), unpaired.begin(), unpaired.end());
    return paired;
  }

 protected:
  const Convolution& convolution() const { return convolution_; }

 private:
  Convolution convolution_;
  Party computed_;
};

// A form that is one product of patches. The second factor is the last input.
template <typename PatchProduct>
class ProductForm : public ConvolutionForm {
 public:
  ProductForm(const Convolution& of, Party computed, PatchProduct product, const Rows& rows)
      : ConvolutionForm(of, computed), product_(std::move(product)), rows_(rows) {}

  void run(const Operands& operands) const override {
    product_.run(active_kernels(), operands.in(0), operands.in(operands.inputs.size() - 1), operands.out(),
                 operands.first, operands.last, operands.prefetcher);
  }
  Partition partition() const override { return {product_.pieces(), product_.grain(), cycles_of(convolution())}; }
  Rows rows() const override { return rows_; }
  double multiply_adds() const override {
    return static_cast<double>(convolution().windows.count() * convolution().filters) *
           static_cast<double>(convolution().kernel_rows());
  }

 private:
  PatchProduct product_;
  Rows rows_;
};

// The kernel's gradient where it is summed in parts, which are its third input. Gradients and traces pass them by.
class SumOfParts : public ConvolutionForm {
 public:
  SumOfParts(const Convolution& of, int64_t parts)
      : ConvolutionForm(of, kKernel), view_{1, parts, of.kernel_rows() * of.filters} {}

  std::string describe() const override { return fmt::format("sum of {} parts", view_.length); }
  void run(const Operands& operands) const override {
    active_kernels().reduce(Reduction::sum, operands.in(2), view_, operands.first, operands.last, operands.out());
  }
  Partition partition() const override { return {view_.inner, kWidestVector, view_.length * view_.inner / 4}; }

 private:
  AxisView view_;
};

Expr kernel_gradient(const Convolution& convolution, Expr images, Expr upstream, const Shape& shape) {
  KernelProduct product(convolution);
  const int64_t parts = product.parts();
  const Rows rows{std::gcd(parts, convolution.windows.samples)};
  const Expr partial =
      images.graph().add(std::make_shared<ProductForm<KernelProduct>>(convolution, kKernel, std::move(product), rows),
                         {images, upstream}, parts == 1 ? shape : Shape{parts, element_count(shape)});
  if (parts == 1) return partial;
  return images.graph().add(std::make_shared<SumOfParts>(convolution, parts), {images, upstream, partial}, shape);
}

Expr compute(Party party, const Convolution& convolution, const Parties& others) {
  if (party == kKernel) return kernel_gradient(convolution, others[kImages], others[kResult], others[kKernel].shape());
  const Expr kernel = others[kKernel];
  const bool is_forward = party == kResult;
  const Shape shape = is_forward ? shape_of_windows(convolution.windows, kernel.rank(), convolution.filters)
                                 : shape_of_pixels(convolution.windows, kernel.rank());
  element_count(shape);  // Refuses a result that is too large before its patches are laid out.
  ImageProduct product = (is_forward ? ImageProduct::forward : ImageProduct::input_gradient)(convolution);
  constexpr int64_t kPixelsForEachPass = 192;  // Over the kernel.
  const int64_t pixels = std::max<int64_t>(1, element_count(std::span(shape).subspan(1, shape.size() - 2)));
  const Rows rows{product.by_columns() ? 1 : shape[0], 0b110, (kPixelsForEachPass + pixels - 1) / pixels};
  const Expr factor = packed(kernel, product.kernel());
  const Expr result =
      kernel.graph().add(std::make_shared<ProductForm<ImageProduct>>(convolution, party, std::move(product), rows),
                         {others.at(inputs_for(party)[0]), kernel, factor}, shape);
  result->sums_by_axis = true;
  return result;
}

// The window of a kernel whose axis `channels_axis` must divide the channels of the images, or else equal them.
Shape window_of(Expr images, Expr kernel, int64_t channels_axis, bool may_group) {
  const int64_t channels = kernel.rank() > 2 ? kernel.shape()[kernel.rank() + channels_axis] : 0;
  if (kernel.rank() != images.rank() || kernel.size() == 0 || channels == 0)
    throw InputError("a kernel of the shape {} does not fit images of the shape {}; both need 3, 4 or 5 axes",
                     to_string(kernel.shape()), to_string(images.shape()));
  if (may_group ? images.shape().back() % channels != 0 : images.shape().back() != channels)
    throw InputError("a kernel of the shape {} takes {} channels, but images of the shape {} have {}",
                     to_string(kernel.shape()), channels, to_string(images.shape()), images.shape().back());
  return {kernel.shape().begin(), kernel.shape().end() - 2};
}

// Threads pad images in memory of their own, where they could not report a lack of it.
void require_room_for_padding(const Convolution& convolution) {
  constexpr int64_t kSurelyFits = int64_t{1} << 24;
  Shape padded{std::max(convolution.windows.channels, convolution.filters)};
  for (const WindowAxis& axis : convolution.windows.axes)
    padded.push_back(axis.input + (axis.taps - 1) * axis.dilation);
  const int64_t floats = element_count(padded);
  if (floats > kSurelyFits) require_memory(floats * sizeof(float), "a padded image");
}

}  // namespace

Expr convolve(Expr images, Expr kernel, const Sliding& sliding) {
  const Shape window = window_of(images, kernel, -2, true);
  Convolution convolution{windows_over(images.shape(), window, sliding), kernel.shape().back(),
                          images.shape().back() / kernel.shape()[kernel.rank() - 2]};
  if (convolution.filters % convolution.groups != 0)
    throw InputError(
        "a kernel of the shape {} splits images of the shape {} into {} groups, which do not divide its "
        "{} filters",
        to_string(kernel.shape()), to_string(images.shape()), convolution.groups, convolution.filters);
  require_room_for_padding(convolution);
  images = to_float(images);
  if (convolution.groups > 1 && convolution.group_channels() == 1 && convolution.group_filters() > 1) {
    // With each channel repeated for each of its filters, a whole vector of channels is multiplied at once.
    Shape shape = images.shape();
    shape.back() = convolution.filters;
    const Expr column = reshape(images, {images.size(), 1});
    images = reshape(broadcast_to(column, {images.size(), convolution.group_filters()}), shape);
    convolution.groups = convolution.windows.channels = convolution.filters;
  }
  return compute(kResult, convolution, {images, Expr(), to_float(kernel)});
}

Expr convolve_depthwise(Expr images, Expr kernel, const Sliding& sliding) {
  Shape shape = window_of(images, kernel, -2, false);
  shape.insert(shape.end(), {1, images.shape().back() * kernel.shape().back()});
  return convolve(images, reshape(kernel, shape), sliding);
}

Expr convolve_transposed(Expr images, Expr kernel, const Sliding& sliding, const Shape& output_padding) {
  const Shape window = window_of(images, kernel, -1, false);
  const Convolution convolution{
      windows_transposed(images.shape(), window, sliding, output_padding, kernel.shape()[kernel.rank() - 2]),
      images.shape().back()};
  require_room_for_padding(convolution);
  images = to_float(images);
  return compute(kImages, convolution, {Expr(), images, to_float(kernel)});
}

}  // namespace tapdbg
