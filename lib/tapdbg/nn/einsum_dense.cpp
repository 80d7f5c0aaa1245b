#include <algorithm>
#include <map>
#include <string>

#include "tapdbg/graph/arrays.h"
#include "tapdbg/nn/layer.h"

namespace tapdbg {
namespace {

// The letters of INPUT,KERNEL->OUTPUT. The input and the output may both start, or both end, with "...".
struct DenseEquation {
  explicit DenseEquation(const Setting& setting) : text(setting.text()) {
    const size_t comma = text.find(',');
    const size_t arrow = text.find("->");
    if (comma < arrow && arrow != std::string::npos) {
      input = text.substr(0, comma);
      kernel = text.substr(comma + 1, arrow - comma - 1);
      output = text.substr(arrow + 2);
    }
    dots_first = input.starts_with("...") && output.starts_with("...");
    dots_last = !dots_first && input.ends_with("...") && output.ends_with("...");
    if (dots_first || dots_last)
      for (std::string* term : {&input, &output}) term->erase(dots_first ? 0 : term->size() - 3, 3);
    const auto is_letter = [](char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; };
    for (const std::string& term : {input, kernel, output})
      if (term.empty() || !std::ranges::all_of(term, is_letter))
        setting.reject(R"(an equation such as "abc,cd->abd", "...c,cd->...d" or "ab...,bc->ac...")");
  }

  // The size of each letter, from the input's shape and from `output_shape`, in which -1 leaves one to the input.
  std::map<char, int64_t> sizes(const Shape& x, const Shape& output_shape) const {
    const int64_t unnamed = std::ssize(x) - std::ssize(input);
    if (unnamed < 0 || (unnamed > 0 && !dots_first && !dots_last))
      throw InputError("the equation {} does not fit an input of the shape {}", text, to_string(x));
    std::map<char, int64_t> known;
    for (size_t i = 0; i < input.size(); ++i) known[input[i]] = x[i + (dots_first ? unnamed : 0)];
    const std::string sized = output.substr(dots_first && unnamed > 0 ? 0 : 1);
    if (sized.size() != output_shape.size())
      throw InputError("output_shape is {}, but the equation {} needs a size for each of '{}'", to_string(output_shape),
                       text, sized);
    for (size_t i = 0; i < sized.size(); ++i) {
      if (output_shape[i] >= 0 && known.try_emplace(sized[i], output_shape[i]).first->second != output_shape[i])
        throw InputError("output_shape is {}, but the input {} gives '{}' the size {}", to_string(output_shape),
                         to_string(x), sized[i], known[sized[i]]);
    }
    for (const char letter : kernel + output)
      if (!known.contains(letter))
        throw InputError("neither the input {} nor output_shape {} gives a size to '{}' of {}", to_string(x),
                         to_string(output_shape), letter, text);
    return known;
  }

  std::string text;
  std::string input;
  std::string kernel;
  std::string output;
  bool dots_first = false;
  bool dots_last = false;
};

// A bias has the output's axes from the first of its own on, with the size 1 along the others.
Shape einsum_bias_shape(const DenseEquation& equation, const std::string& letters, const std::map<char, int64_t>& sizes,
                        int64_t rank) {
  Shape shape;
  for (const char letter : equation.output.substr(equation.output.find_first_of(letters)))
    shape.push_back(letters.find(letter) == std::string::npos ? 1 : sizes.at(letter));
  if (equation.dots_last) shape.resize(shape.size() + rank - equation.output.size(), 1);
  return shape;
}

LayerFunction read_einsum_dense(Options& options) {
  const DenseEquation equation(options.required("equation", R"({"type":"string"})", R"("ab,bc->ac")"));
  Shape output_shape;
  for (const Setting& size :
       options.required("output_shape", R"({"type":["integer","array"],"items":{"type":["integer","null"]}})", "[10]")
           .one_or_more())
    output_shape.push_back(size.is_null() ? -1 : size.integer(1, kMaxElements));
  const Activation activation = activations().read(options, "activation", "linear");
  const std::string bias_axes = options.text("bias_axes", "");
  WeightOptions kernel(options, "kernel", "glorot_uniform");
  const WeightOptions bias(options, "bias", "zeros");
  Axes summed;
  for (size_t i = 0; i < equation.kernel.size(); ++i)
    if (equation.output.find(equation.kernel[i]) == std::string::npos) summed.push_back(static_cast<int64_t>(i));
  kernel.initializer = with_input_axes(kernel.initializer, summed);
  return [=](LayerCall& call) {
    if (bias_axes.find_first_not_of(equation.output) != std::string::npos)
      throw InputError("bias_axes is '{}', but must be letters of the output, '{}'", bias_axes, equation.output);
    const std::map<char, int64_t> sizes = equation.sizes(call.input().shape(), output_shape);
    Shape kernel_shape;
    for (const char letter : equation.kernel) kernel_shape.push_back(sizes.at(letter));
    Expr y = einsum(equation.text, {call.input(), call.weight(kernel, kernel_shape)});
    if (!bias_axes.empty()) y = y + call.weight(bias, einsum_bias_shape(equation, bias_axes, sizes, y.rank()));
    return activate(call, activation, y);
  };
}

}  // namespace

LayerKinds einsum_layers() { return {{{"einsum_dense"}, any_layer<read_einsum_dense>}}; }

}  // namespace tapdbg
