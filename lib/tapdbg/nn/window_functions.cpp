#include <algorithm>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"
#include "tapdbg/graph/arrays.h"
#include "tapdbg/lang/call.h"
#include "tapdbg/nn/functions.h"
#include "tapdbg/nn/image_options.h"

namespace tapdbg {
namespace {

// The first choice is the default.
std::string choice_argument(const Call& call, std::string_view name, const std::vector<std::string>& choices) {
  std::string text = call.has(name) ? call.text(name) : choices[0];
  if (std::ranges::count(choices, text) == 0)
    throw InputError("found the {} '{}', expected one of {}", name, text, join(choices));
  return text;
}

// One number for all axes of space, or one for each. Empty if it is not given.
Shape sizes_argument(const Call& call, std::string_view name, int64_t rank) {
  Shape sizes = call.has(name) ? call.integers(name) : Shape();
  if (sizes.size() == 1) sizes.resize(rank, Shape::value_type{sizes[0]});
  if (call.has(name) && std::ssize(sizes) != rank)
    throw InputError("found the {} {}, expected one number or {}", name, to_string(sizes), rank);
  return sizes;
}

Shape required_sizes(const Call& call, std::string_view name, int64_t rank) {
  call.integers(name);  // Refuses a call without it.
  return sizes_argument(call, name, rank);
}

DataFormat format_argument(const Call& call) {
  return DataFormat::named(choice_argument(call, "data_format", DataFormat::names()));
}

Sliding sliding_arguments(const Call& call, int64_t rank, bool may_be_causal = false) {
  Sliding sliding{sizes_argument(call, "strides", rank), sizes_argument(call, "dilation_rate", rank)};
  if (call.has("padding") && call.value("padding").kind != Value::Kind::text) {
    sliding.margins = sizes_argument(call, "padding", rank);
  } else {
    sliding.padding = padding_named(choice_argument(call, "padding", padding_names(may_be_causal)));
  }
  return sliding;
}

// `function` gets the inputs with their channels last, and their number of axes of space.
Function of_inputs(std::vector<std::string> parameters, Expr (*function)(const Call&, Expr, int64_t rank)) {
  parameters.insert(parameters.begin(), "inputs");
  return {std::move(parameters), [function](const Call& call) {
            const Expr inputs = call.tensor("inputs");
            const int64_t rank = inputs.rank() - 2;
            if (rank < 1 || rank > 3)
              throw InputError("the inputs have the shape {}, expected 3, 4 or 5 axes with the batch and the channels",
                               to_string(inputs.shape()));
            return format_argument(call).apply(inputs, rank, [&](Expr images) { return function(call, images, rank); });
          }};
}

// As above, for a function that also takes one image without a batch axis.
Expr on_images(const Call& call, int64_t rank, const std::function<Expr(Expr)>& function) {
  const Expr images = call.tensor("images");
  if (images.rank() != rank + 1) return format_argument(call).apply(images, rank, function);
  return squeeze(format_argument(call).apply(expand_dims(images, 0), rank, function), {0});
}

template <auto kConvolve>
Expr call_conv(const Call& call, Expr images, int64_t rank) {
  const Sliding sliding = sliding_arguments(call, rank, rank == 1);
  return kConvolve(images, call.tensor("kernel"), sliding);
}

Expr call_separable_conv(const Call& call, Expr images, int64_t rank) {
  const Sliding sliding = sliding_arguments(call, rank, rank == 1);
  const Expr filtered = convolve_depthwise(images, call.tensor("depthwise_kernel"), sliding);
  return convolve(filtered, call.tensor("pointwise_kernel"), {});
}

Expr call_conv_transpose(const Call& call, Expr images, int64_t rank) {
  const Sliding sliding = sliding_arguments(call, rank);
  const Shape output_padding = sizes_argument(call, "output_padding", rank);
  return convolve_transposed(images, call.tensor("kernel"), sliding, output_padding);
}

template <auto kPool>
Expr call_pool(const Call& call, Expr images, int64_t rank) {
  const Shape window = required_sizes(call, "pool_size", rank);
  Sliding sliding = sliding_arguments(call, rank);
  if (sliding.strides.empty()) sliding.strides = window;
  return kPool(images, window, sliding);
}

template <auto kPool>
Expr call_adaptive_pool(const Call& call, Expr images, int64_t rank) {
  return kPool(images, required_sizes(call, "output_size", rank));
}

Expr call_resize(const Call& call) {
  const Shape size = call.integers("size");
  if (size.size() != 2) throw InputError("found the size {}, expected a height and a width", to_string(size));
  choice_argument(call, "fill_mode", {"constant"});
  const Resizing resizing{size[0],
                          size[1],
                          call.has("interpolation")
                              ? interpolation_named(choice_argument(call, "interpolation", interpolation_names()))
                              : Interpolation::bilinear,
                          call.flag("antialias"),
                          call.flag("crop_to_aspect_ratio"),
                          call.flag("pad_to_aspect_ratio"),
                          call.number("fill_value", 0)};
  return on_images(call, 2, [&](Expr images) { return resizing.apply(images); });
}

Expr call_extract_patches(const Call& call) {
  const int64_t rank = call.integers("size").size() == 3 ? 3 : 2;
  const Shape window = required_sizes(call, "size", rank);
  Sliding sliding = sliding_arguments(call, rank);
  if (sliding.strides.empty()) sliding.strides = window;
  return on_images(call, rank, [&](Expr images) { return extract_patches(images, window, sliding); });
}

// PyTorch's form of patches: images are [batch, channels, height, width], and patches [batch, channels * taps,
// windows].
struct Unfolding {
  explicit Unfolding(const Call& call)
      : window(required_sizes(call, "kernel_size", 2)),
        sliding{sizes_argument(call, "stride", 2), sizes_argument(call, "dilation", 2)},
        padding(sizes_argument(call, "padding", 2)) {
    padding.resize(2);
    if (std::ranges::min(padding) < 0 || std::ranges::max(padding) > kMaxElements)
      throw InputError("found the padding {}, expected numbers from 0 to {}", to_string(padding), kMaxElements);
  }

  Shape window;
  Sliding sliding;
  Shape padding;
};

Expr call_unfold(const Call& call) {
  const Unfolding unfolding(call);
  Expr images = call.x();
  DataFormat{true}.check(images, 2);
  const Shape shape = images.shape();
  images = moveaxis(images, 1, -1);
  for (const int64_t i : {0, 1}) images = pad(images, i + 1, unfolding.padding[i], unfolding.padding[i]);
  const Expr patches = extract_patches(images, unfolding.window, unfolding.sliding);
  const int64_t windows = patches.shape()[1] * patches.shape()[2];
  const int64_t taps = element_count(unfolding.window);
  return reshape(permute(reshape(patches, {shape[0], windows, taps, shape[1]}), {0, 3, 2, 1}),
                 {shape[0], shape[1] * taps, windows});
}

Expr call_fold(const Call& call) {
  const Unfolding unfolding(call);
  const Shape size = required_sizes(call, "output_size", 2);
  const Expr x = call.x();
  const int64_t taps = element_count(unfolding.window);
  if (x.rank() != 3 || taps == 0 || x.shape()[1] % taps != 0 || element_count(size) == 0)
    throw InputError("the shape {} holds no patches of the size {} for images of the size {}", to_string(x.shape()),
                     to_string(unfolding.window), to_string(size));
  const int64_t samples = x.shape()[0];
  const int64_t channels = x.shape()[1] / taps;
  const Expr patches = permute(reshape(x, {samples, channels, taps, x.shape()[2]}), {0, 3, 2, 1});
  const Shape padded{samples, size[0] + 2 * unfolding.padding[0], size[1] + 2 * unfolding.padding[1], channels};
  const Expr images = add_up_patches(patches, padded, unfolding.window, unfolding.sliding);
  return moveaxis(crop_to_middle(crop_to_middle(images, 1, size[0]), 2, size[1]), -1, 1);
}

}  // namespace

void define_window_functions(Scope& scope) {
  const std::vector<std::string> conv{"kernel", "strides", "padding", "data_format", "dilation_rate"};
  const std::vector<std::string> pool{"pool_size", "strides", "padding", "data_format"};
  const std::vector<std::string> adaptive{"output_size", "data_format"};
  scope.define_function("conv", of_inputs(conv, call_conv<convolve>));
  scope.define_function("depthwise_conv", of_inputs(conv, call_conv<convolve_depthwise>));
  scope.define_function("separable_conv", of_inputs({"depthwise_kernel", "pointwise_kernel", "strides", "padding",
                                                     "data_format", "dilation_rate"},
                                                    call_separable_conv));
  scope.define_function("conv_transpose",
                        of_inputs({"kernel", "strides", "padding", "output_padding", "data_format", "dilation_rate"},
                                  call_conv_transpose));
  scope.define_function("max_pool", of_inputs(pool, call_pool<max_pool>));
  scope.define_function("average_pool", of_inputs(pool, call_pool<average_pool>));
  scope.define_function("adaptive_max_pool", of_inputs(adaptive, call_adaptive_pool<adaptive_max_pool>));
  scope.define_function("adaptive_average_pool", of_inputs(adaptive, call_adaptive_pool<adaptive_average_pool>));
  scope.define_function("resize", {{"images", "size", "interpolation", "antialias", "crop_to_aspect_ratio",
                                    "pad_to_aspect_ratio", "fill_mode", "fill_value", "data_format"},
                                   call_resize});
  scope.define_function("extract_patches", {{"images", "size", "strides", "dilation_rate", "padding", "data_format"},
                                            call_extract_patches});
  scope.define_function("unfold", {{"x", "kernel_size", "dilation", "padding", "stride"}, call_unfold});
  scope.define_function("fold", {{"x", "output_size", "kernel_size", "dilation", "padding", "stride"}, call_fold});
}

}  // namespace tapdbg
