#include "tapdbg/graph/op.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/nn/image_options.h"
#include "tapdbg/nn/layer.h"

namespace tapdbg {
namespace {

template <auto kPool, int64_t kRank>
LayerFunction read_pooling(Options& options) {
  const Shape window = read_sizes(options, "pool_size", kRank, 2);
  const Shape strides = read_optional_sizes(options, "strides", kRank);
  const Padding padding = read_padding(options, false);
  const DataFormat format = DataFormat::read(options);
  return [=](LayerCall& call) {
    return format.apply(call.input(), kRank, [&](Expr images) {
      return kPool(images, window, Sliding{strides.empty() ? window : strides, {}, padding});
    });
  };
}

template <auto kPool, int64_t kRank>
LayerFunction read_adaptive_pooling(Options& options) {
  const Shape size = read_sizes(options, "output_size", kRank, std::nullopt);
  const DataFormat format = DataFormat::read(options);
  return [=](LayerCall& call) {
    return format.apply(call.input(), kRank, [&](Expr images) { return kPool(images, size); });
  };
}

struct GlobalPooling {
  GlobalPooling(Options& options, int64_t rank)
      : format(DataFormat::read(options)),
        keepdims(options.flag("keepdims", false)),
        axes(strided_range(format.channels_first ? 2 : 1, rank)) {}

  Expr input_of(const LayerCall& call) const {
    format.check(call.input(), std::ssize(axes));
    return to_float(call.input());
  }

  DataFormat format;
  bool keepdims;
  Axes axes;
};

// Unlike in a window, equal maxima share the gradient, as they do in Keras.
template <int64_t kRank>
LayerFunction read_global_max_pooling(Options& options) {
  const GlobalPooling pooling(options, kRank);
  return
      [=](LayerCall& call) { return reduce(Reduction::max, pooling.input_of(call), pooling.axes, pooling.keepdims); };
}

template <int64_t kRank>
LayerFunction read_global_average_pooling(Options& options) {
  const GlobalPooling pooling(options, kRank);
  return [=](LayerCall& call) {
    const Expr x = pooling.input_of(call);
    if (kRank > 1 || !call.mask()) return mean(x, pooling.axes, pooling.keepdims);
    const Expr kept = spread_mask(pooling.format.channels_first ? expand_dims(call.mask(), 1) : call.mask(), x);
    const Expr total = sum(where(kept, x, 0), pooling.axes, pooling.keepdims);
    return total / sum(kept, pooling.axes, pooling.keepdims);
  };
}

}  // namespace

LayerKinds pooling_layers() {
  return {
      {{"max_pooling1d", "max_pool1d"}, any_layer<read_pooling<max_pool, 1>>},
      {{"max_pooling2d", "max_pool2d"}, any_layer<read_pooling<max_pool, 2>>},
      {{"max_pooling3d", "max_pool3d"}, any_layer<read_pooling<max_pool, 3>>},
      {{"average_pooling1d", "avg_pool1d"}, any_layer<read_pooling<average_pool, 1>>},
      {{"average_pooling2d", "avg_pool2d"}, any_layer<read_pooling<average_pool, 2>>},
      {{"average_pooling3d", "avg_pool3d"}, any_layer<read_pooling<average_pool, 3>>},
      {{"global_max_pooling1d", "global_max_pool1d"}, any_layer<read_global_max_pooling<1>>},
      {{"global_max_pooling2d", "global_max_pool2d"}, any_layer<read_global_max_pooling<2>>},
      {{"global_max_pooling3d", "global_max_pool3d"}, any_layer<read_global_max_pooling<3>>},
      {{"global_average_pooling1d", "global_avg_pool1d"}, any_layer<read_global_average_pooling<1>>},
      {{"global_average_pooling2d", "global_avg_pool2d"}, any_layer<read_global_average_pooling<2>>},
      {{"global_average_pooling3d", "global_avg_pool3d"}, any_layer<read_global_average_pooling<3>>},
      {{"adaptive_max_pooling1d"}, any_layer<read_adaptive_pooling<adaptive_max_pool, 1>>},
      {{"adaptive_max_pooling2d"}, any_layer<read_adaptive_pooling<adaptive_max_pool, 2>>},
      {{"adaptive_max_pooling3d"}, any_layer<read_adaptive_pooling<adaptive_max_pool, 3>>},
      {{"adaptive_average_pooling1d"}, any_layer<read_adaptive_pooling<adaptive_average_pool, 1>>},
      {{"adaptive_average_pooling2d"}, any_layer<read_adaptive_pooling<adaptive_average_pool, 2>>},
      {{"adaptive_average_pooling3d"}, any_layer<read_adaptive_pooling<adaptive_average_pool, 3>>},
  };
}

}  // namespace tapdbg
