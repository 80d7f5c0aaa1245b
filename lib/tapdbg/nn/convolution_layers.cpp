#include <string>

#include "tapdbg/graph/ops.h"
#include "tapdbg/nn/image_options.h"
#include "tapdbg/nn/layer.h"

namespace tapdbg {
namespace {

// The options that every convolution has.
struct ConvolutionOptions {
  ConvolutionOptions(Options& options, int64_t rank, bool may_be_causal)
      : window(read_sizes(options, "kernel_size", rank, std::nullopt)),
        sliding{read_sizes(options, "strides", rank, 1), read_sizes(options, "dilation_rate", rank, 1),
                read_padding(options, may_be_causal)},
        format(DataFormat::read(options)),
        activation(activations().read(options, "activation", "linear")),
        use_bias(options.flag("use_bias", true)),
        bias(options, "bias", "zeros") {}

  Shape kernel_shape(int64_t rows, int64_t columns) const {
    Shape shape = window;
    shape.insert(shape.end(), {rows, columns});
    return shape;
  }

  // `product` convolves images whose channels are last. The layer adds the bias and applies the activation.
  LayerFunction layer(const std::function<Expr(LayerCall&, Expr images)>& product) const {
    return [product, *this](LayerCall& call) {
      const Expr sums = format.apply(call.input(), std::ssize(window), [&](Expr images) {
        const Expr result = product(call, images);
        return use_bias ? result + call.weight(bias, {result.shape().back()}) : result;
      });
      return activate(call, activation, sums);
    };
  }

  Shape window;
  Sliding sliding;
  DataFormat format;
  Activation activation;
  bool use_bias;
  WeightOptions bias;
};

int64_t read_filters(Options& options) { return options.integer("filters", std::nullopt, 1, kMaxElements); }
int64_t read_depth_multiplier(Options& options) { return options.integer("depth_multiplier", 1, 1, kMaxElements); }

// The options are DEPTHWISE_initializer and so on, whatever the weight is called.
WeightOptions read_kernel(Options& options, const std::string& prefix, std::string name) {
  WeightOptions kernel(options, prefix, "glorot_uniform");
  kernel.name = std::move(name);
  return kernel;
}

template <int64_t kRank>
LayerFunction read_conv(Options& options) {
  const int64_t filters = read_filters(options);
  const ConvolutionOptions conv(options, kRank, kRank == 1);
  const int64_t groups = options.integer("groups", 1, 1);
  const WeightOptions kernel(options, "kernel", "glorot_uniform");
  return conv.layer([=](LayerCall& call, Expr images) {
    const int64_t channels = images.shape().back();
    if (channels % groups != 0 || filters % groups != 0)
      throw InputError("{} groups must divide both the {} filters and the {} channels of the input, {}", groups,
                       filters, channels, to_string(images.shape()));
    return convolve(images, call.weight(kernel, conv.kernel_shape(channels / groups, filters)), conv.sliding);
  });
}

template <int64_t kRank>
LayerFunction read_conv_transpose(Options& options) {
  const int64_t filters = read_filters(options);
  const ConvolutionOptions conv(options, kRank, false);
  const Shape output_padding = read_optional_sizes(options, "output_padding", kRank, 0);
  const WeightOptions kernel(options, "kernel", "glorot_uniform");
  return conv.layer([=](LayerCall& call, Expr images) {
    return convolve_transposed(images, call.weight(kernel, conv.kernel_shape(filters, images.shape().back())),
                               conv.sliding, output_padding);
  });
}

template <int64_t kRank>
LayerFunction read_depthwise_conv(Options& options) {
  const ConvolutionOptions conv(options, kRank, kRank == 1);
  const int64_t multiplier = read_depth_multiplier(options);
  const WeightOptions kernel = read_kernel(options, "depthwise", "kernel");
  return conv.layer([=](LayerCall& call, Expr images) {
    return convolve_depthwise(images, call.weight(kernel, conv.kernel_shape(images.shape().back(), multiplier)),
                              conv.sliding);
  });
}

template <int64_t kRank>
LayerFunction read_separable_conv(Options& options) {
  const int64_t filters = read_filters(options);
  const ConvolutionOptions conv(options, kRank, kRank == 1);
  const int64_t multiplier = read_depth_multiplier(options);
  const WeightOptions depthwise = read_kernel(options, "depthwise", "depthwise_kernel");
  const WeightOptions pointwise = read_kernel(options, "pointwise", "pointwise_kernel");
  return conv.layer([=](LayerCall& call, Expr images) {
    const Expr kernel = call.weight(depthwise, conv.kernel_shape(images.shape().back(), multiplier));
    const Expr filtered = convolve_depthwise(images, kernel, conv.sliding);
    Shape shape(kRank, 1);
    shape.insert(shape.end(), {filtered.shape().back(), filters});
    return convolve(filtered, call.weight(pointwise, shape), {});
  });
}

}  // namespace

LayerKinds convolution_layers() {
  return {
      {{"conv1d", "convolution1d"}, any_layer<read_conv<1>>},
      {{"conv2d", "convolution2d"}, any_layer<read_conv<2>>},
      {{"conv3d", "convolution3d"}, any_layer<read_conv<3>>},
      {{"conv1d_transpose", "convolution1d_transpose"}, any_layer<read_conv_transpose<1>>},
      {{"conv2d_transpose", "convolution2d_transpose"}, any_layer<read_conv_transpose<2>>},
      {{"conv3d_transpose", "convolution3d_transpose"}, any_layer<read_conv_transpose<3>>},
      {{"depthwise_conv1d"}, any_layer<read_depthwise_conv<1>>},
      {{"depthwise_conv2d"}, any_layer<read_depthwise_conv<2>>},
      {{"depthwise_conv3d"}, any_layer<read_depthwise_conv<3>>},
      {{"separable_conv1d", "separable_convolution1d"}, any_layer<read_separable_conv<1>>},
      {{"separable_conv2d", "separable_convolution2d"}, any_layer<read_separable_conv<2>>},
      {{"separable_conv3d"}, any_layer<read_separable_conv<3>>},
  };
}

}  // namespace tapdbg
