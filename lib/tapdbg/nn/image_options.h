#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tapdbg/config/options.h"
#include "tapdbg/graph/images.h"

// What the layers and the functions of images share. `rank` counts the axes of space.
namespace tapdbg {

// Where images have their channels.
struct DataFormat {
  static const std::vector<std::string>& names();
  static DataFormat named(std::string_view name) { return {name == "channels_first"}; }
  static DataFormat read(Options& options);

  // Refuses an input that is no batch of images.
  void check(Expr images, int64_t rank) const;
  // Gives `function` the images with their channels last, and moves those of its result back.
  Expr apply(Expr images, int64_t rank, const std::function<Expr(Expr)>& function) const;

  bool channels_first = false;
};

// One number for all axes, or one for each. Without a fallback, it is required.
Shape read_sizes(Options& options, std::string_view name, int64_t rank, std::optional<int64_t> fallback);
Shape read_optional_sizes(Options& options, std::string_view name, int64_t rank, int64_t least = 1);

std::vector<std::string> padding_names(bool may_be_causal);
Padding padding_named(std::string_view name);
Padding read_padding(Options& options, bool may_be_causal);

const std::vector<std::string>& interpolation_names();
Interpolation interpolation_named(std::string_view name);
Interpolation read_interpolation(Options& options, const std::string& fallback);

// Keras's way to give images another height and width. The channels are last.
struct Resizing {
  Expr apply(Expr images) const;

  int64_t height = 1;
  int64_t width = 1;
  Interpolation interpolation = Interpolation::bilinear;
  bool antialias = false;
  bool crop_to_aspect_ratio = false;
  bool pad_to_aspect_ratio = false;
  double fill_value = 0;
};

// The middle `length` entries of an axis. Where the rest is odd, more is cut from the end.
Expr crop_to_middle(Expr a, int64_t axis, int64_t length);

}  // namespace tapdbg
