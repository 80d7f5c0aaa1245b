#include "tapdbg/nn/image_options.h"

#include <algorithm>
#include <array>

#include "tapdbg/base/error.h"
#include "tapdbg/graph/arrays.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/graph/transposes.h"

namespace tapdbg {
namespace {

constexpr std::string_view kSizesSchema = R"({"type":["integer","array"],"items":{"type":"integer"}})";

Shape sizes_in(const Setting& setting, int64_t rank, int64_t least) {
  constexpr int64_t kLargest = int64_t{1} << 24;
  Shape sizes;
  for (const Setting& size : setting.one_or_more()) sizes.push_back(size.integer(least, kLargest));
  if (!setting.is_list()) sizes.resize(rank, int64_t{sizes[0]});
  if (std::ssize(sizes) != rank) setting.reject(fmt::format("a whole number, or a list of {}", rank));
  return sizes;
}

}  // namespace

const std::vector<std::string>& DataFormat::names() {
  static const std::vector<std::string> all{"channels_last", "channels_first"};
  return all;
}

DataFormat DataFormat::read(Options& options) {
  return named(options.optional_choice("data_format", names()).value_or(""));
}

void DataFormat::check(Expr images, int64_t rank) const {
  if (images.rank() == rank + 2) return;
  constexpr std::array kAxes{"steps", "height, width", "depth, height, width"};
  const std::string_view space = kAxes.at(rank - 1);
  throw InputError("the input has the shape {}, expected [batch, {}]{}", to_string(images.shape()),
                   channels_first ? fmt::format("channels, {}", space) : fmt::format("{}, channels", space),
                   images.rank() == rank + 1 ? "; if it has one channel, reshape it to have that axis" : "");
}

Expr DataFormat::apply(Expr images, int64_t rank, const std::function<Expr(Expr)>& function) const {
  check(images, rank);
  if (!channels_first) return function(images);
  try {
    Axes order = strided_range(0, rank + 1);
    order.insert(order.begin() + 1, rank + 1);
    return deferred_transpose(function(moveaxis(images, 1, -1)), order);
  } catch (const InputError& error) {
    throw InputError("{} (the input is {}, with its channels moved last)", error.what(), to_string(images.shape()));
  }
}

Shape read_sizes(Options& options, std::string_view name, int64_t rank, std::optional<int64_t> fallback) {
  if (!fallback) return sizes_in(options.required(name, kSizesSchema, "2"), rank, 1);
  Shape sizes = read_optional_sizes(options, name, rank);
  sizes.resize(rank, *fallback);
  return sizes;
}

Shape read_optional_sizes(Options& options, std::string_view name, int64_t rank, int64_t least) {
  const std::optional<Setting> setting = options.optional(name, kSizesSchema);
  return setting ? sizes_in(*setting, rank, least) : Shape();
}

std::vector<std::string> padding_names(bool may_be_causal) {
  std::vector<std::string> names{"valid", "same", "VALID", "SAME"};
  if (may_be_causal) names.insert(names.begin() + 2, "causal");
  return names;
}

Padding padding_named(std::string_view name) {
  if (name == "causal") return Padding::causal;
  return name == "same" || name == "SAME" ? Padding::same : Padding::valid;
}

Padding read_padding(Options& options, bool may_be_causal) {
  return padding_named(options.optional_choice("padding", padding_names(may_be_causal)).value_or(""));
}

// In the order of Interpolation.
const std::vector<std::string>& interpolation_names() {
  static const std::vector<std::string> names{"nearest",  "bilinear", "bicubic",       "lanczos3",
                                              "lanczos5", "gaussian", "mitchellcubic", "area"};
  return names;
}

Interpolation interpolation_named(std::string_view name) {
  return static_cast<Interpolation>(std::ranges::find(interpolation_names(), name) - interpolation_names().begin());
}

Interpolation read_interpolation(Options& options, const std::string& fallback) {
  return interpolation_named(options.optional_choice("interpolation", interpolation_names()).value_or(fallback));
}

Expr Resizing::apply(Expr images) const {
  if (crop_to_aspect_ratio && pad_to_aspect_ratio)
    throw InputError("crop_to_aspect_ratio and pad_to_aspect_ratio are both set; choose one");
  const Shape old = images.shape();
  const Shape wanted{1, height, width, 1};
  constexpr int64_t kLongestSide = int64_t{1} << 24;
  if (std::min(height, width) < 1 || std::max(height, width) > kLongestSide)
    throw InputError("images of the shape {} cannot be resized to [{}, {}]", to_string(old), height, width);
  for (const int64_t axis : {1, 2}) {
    // The length that would have the wanted ratio to the other axis.
    const int64_t fitting = old[3 - axis] * wanted[axis] / wanted[3 - axis];
    const int64_t margin = (fitting - old[axis]) / 2;
    if (crop_to_aspect_ratio && fitting < old[axis])
      images = crop_to_middle(images, axis, std::max<int64_t>(1, fitting));
    if (pad_to_aspect_ratio && margin > 0) images = pad(images, axis, margin, margin, fill_value);
  }
  return resize(resize(images, 2, width, interpolation, antialias), 1, height, interpolation, antialias);
}

Expr crop_to_middle(Expr a, int64_t axis, int64_t length) {
  return slice(a, axis, (a.shape()[axis] - length) / 2, length);
}

}  // namespace tapdbg
