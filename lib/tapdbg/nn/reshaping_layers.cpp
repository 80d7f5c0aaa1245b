#include <algorithm>
#include <array>

#include "tapdbg/graph/arrays.h"
#include "tapdbg/nn/image_options.h"
#include "tapdbg/nn/layer.h"

namespace tapdbg {
namespace {

constexpr int64_t kLongestAxisOption = int64_t{1} << 24;

// The entries before and after those of one axis.
using Margin = std::array<int64_t, 2>;

Margin margin_in(const Setting& setting) {
  const std::vector<Setting> ends = setting.one_or_more();
  if (setting.is_list() && ends.size() != 2) setting.reject("a whole number, or a list of two: before and after");
  return {ends.front().integer(0, kLongestAxisOption), ends.back().integer(0, kLongestAxisOption)};
}

// With one axis, a list is [before, after]. With more, it has a number or such a list for each axis.
std::vector<Margin> read_margins(Options& options, std::string_view name, int64_t rank, int64_t fallback) {
  const std::optional<Setting> setting = options.optional(name, R"({"type":["integer","array"]})");
  std::vector<Margin> margins(rank, {fallback, fallback});
  if (setting && (rank == 1 || !setting->is_list())) {
    std::ranges::fill(margins, margin_in(*setting));
  } else if (setting) {
    if (std::ssize(setting->items()) != rank)
      setting->reject(fmt::format("a whole number, or a list with an entry for each of {} axes", rank));
    std::ranges::transform(setting->items(), margins.begin(), margin_in);
  }
  return margins;
}

// A layer that changes each axis of space in turn. `change` gets the axis, and its number among those of space.
LayerFunction along_each_axis(DataFormat format, int64_t rank,
                              const std::function<Expr(Expr, int64_t axis, int64_t number)>& change) {
  return [=](LayerCall& call) {
    Expr x = call.input();
    format.check(x, rank);
    for (int64_t i = rank; i-- > 0;) x = change(x, i + (format.channels_first ? 2 : 1), i);
    return x;
  };
}

template <int64_t kRank>
LayerFunction read_zero_padding(Options& options) {
  const std::vector<Margin> margins = read_margins(options, "padding", kRank, 1);
  return along_each_axis(DataFormat::read(options), kRank,
                         [=](Expr x, int64_t axis, int64_t i) { return pad(x, axis, margins[i][0], margins[i][1]); });
}

template <int64_t kRank>
LayerFunction read_cropping(Options& options) {
  const std::vector<Margin> margins = read_margins(options, "cropping", kRank, kRank == 2 ? 0 : 1);
  return along_each_axis(DataFormat::read(options), kRank, [=](Expr x, int64_t axis, int64_t i) {
    const int64_t rest = x.shape()[axis] - margins[i][0] - margins[i][1];
    if (rest < 1)
      throw InputError("cropping {} leaves nothing of axis {} of the shape {}", to_string(margins[i]), axis,
                       to_string(x.shape()));
    return slice(x, axis, margins[i][0], rest);
  });
}

template <int64_t kRank>
LayerFunction read_up_sampling(Options& options) {
  const Shape factors = read_sizes(options, "size", kRank, 2);
  const Interpolation interpolation = read_interpolation(options, "nearest");
  return along_each_axis(DataFormat::read(options), kRank, [=](Expr x, int64_t axis, int64_t i) {
    if (interpolation == Interpolation::nearest) return repeat(x, factors[i], axis);
    return resize(x, axis, x.shape()[axis] * factors[i], interpolation);
  });
}

Resizing read_height_and_width(Options& options) {
  return {.height = options.integer("height", std::nullopt, 1, kLongestAxisOption),
          .width = options.integer("width", std::nullopt, 1, kLongestAxisOption)};
}

LayerFunction read_resizing(Options& options) {
  Resizing resizing = read_height_and_width(options);
  resizing.interpolation = read_interpolation(options, "bilinear");
  resizing.crop_to_aspect_ratio = options.flag("crop_to_aspect_ratio", false);
  resizing.pad_to_aspect_ratio = options.flag("pad_to_aspect_ratio", false);
  options.optional_choice("fill_mode", {"constant"});
  resizing.fill_value = options.number("fill_value", 0);
  resizing.antialias = options.flag("antialias", false);
  const DataFormat format = DataFormat::read(options);
  return [=](LayerCall& call) {
    return format.apply(call.input(), 2, [&](Expr images) { return resizing.apply(images); });
  };
}

// Images that are too small are cropped to the wanted ratio and enlarged.
LayerFunction read_center_crop(Options& options) {
  Resizing wanted = read_height_and_width(options);
  wanted.crop_to_aspect_ratio = true;
  const DataFormat format = DataFormat::read(options);
  return [=](LayerCall& call) {
    return format.apply(call.input(), 2, [&](Expr images) {
      if (images.shape()[1] < wanted.height || images.shape()[2] < wanted.width) return wanted.apply(images);
      return crop_to_middle(crop_to_middle(images, 1, wanted.height), 2, wanted.width);
    });
  };
}

// A number, or one for each entry of the last axis.
std::vector<double> numbers_in(const Setting& setting) {
  std::vector<double> numbers;
  for (const Setting& number : setting.one_or_more()) numbers.push_back(number.number());
  if (numbers.empty()) setting.reject("a number, or a list with one for each channel");
  return numbers;
}

LayerFunction read_rescaling(Options& options) {
  constexpr std::string_view kSchema = R"({"type":["number","array"],"items":{"type":"number"}})";
  const std::vector<double> scale = numbers_in(options.required("scale", kSchema, "0.00392"));
  const std::optional<Setting> shift = options.optional("offset", kSchema);
  const std::vector<double> offset = shift ? numbers_in(*shift) : std::vector<double>{0};
  return [=](LayerCall& call) {
    Graph& graph = call.input().graph();
    const auto tensor_of = [&](const std::vector<double>& numbers) {
      if (numbers.size() == 1) return constant(graph, numbers[0]);
      return tabulate(graph, {std::ssize(numbers)}, [&](int64_t i) { return numbers[i]; });
    };
    const Expr x = to_float(call.input());
    const Expr scaled = x * tensor_of(scale);
    return Masked(offset == std::vector<double>{0} ? scaled : scaled + tensor_of(offset), call.mask());
  };
}

LayerFunction read_permute(Options& options) {
  const Setting dims = options.required("dims", R"({"type":"array","items":{"type":"integer"}})", "[2, 1]");
  Axes order{0};
  for (const Setting& axis : dims.items()) order.push_back(axis.integer(1, kMaxRank));
  for (int64_t axis = 1; axis < std::ssize(order); ++axis)
    if (std::ranges::count(order, axis) != 1)
      dims.reject(fmt::format("the numbers from 1 to {} in some order", order.size() - 1));
  return [=](LayerCall& call) {
    if (call.input().rank() != std::ssize(order))
      throw InputError("dims {} need an input of {} axes, with the batch; it has the shape {}",
                       to_string(std::span(order).subspan(1)), order.size(), to_string(call.input().shape()));
    return permute(call.input(), order);
  };
}

LayerFunction read_repeat_vector(Options& options) {
  const int64_t times = options.integer("n", std::nullopt, 1, kMaxElements);
  return [=](LayerCall& call) {
    const Expr x = call.input();
    if (x.rank() != 2) throw InputError("the input has the shape {}, expected [batch, features]", to_string(x.shape()));
    return broadcast_to(expand_dims(x, 1), {x.shape()[0], times, x.shape()[1]});
  };
}

}  // namespace

LayerKinds reshaping_layers() {
  return {
      {{"zero_padding1d"}, any_layer<read_zero_padding<1>>},
      {{"zero_padding2d"}, any_layer<read_zero_padding<2>>},
      {{"zero_padding3d"}, any_layer<read_zero_padding<3>>},
      {{"cropping1d"}, any_layer<read_cropping<1>>},
      {{"cropping2d"}, any_layer<read_cropping<2>>},
      {{"cropping3d"}, any_layer<read_cropping<3>>},
      {{"up_sampling1d"}, any_layer<read_up_sampling<1>>},
      {{"up_sampling2d"}, any_layer<read_up_sampling<2>>},
      {{"up_sampling3d"}, any_layer<read_up_sampling<3>>},
      {{"resizing"}, any_layer<read_resizing>},
      {{"center_crop"}, any_layer<read_center_crop>},
      {{"rescaling"}, any_layer<read_rescaling>},
      {{"permute"}, any_layer<read_permute>},
      {{"repeat_vector"}, any_layer<read_repeat_vector>},
  };
}

}  // namespace tapdbg
