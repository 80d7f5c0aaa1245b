#include "tapdbg/nn/layer.h"

#include <algorithm>
#include <array>
#include <iterator>

#include "tapdbg/base/text.h"
#include "tapdbg/graph/alias.h"
#include "tapdbg/graph/ops.h"

namespace tapdbg {
namespace {

// The options that describe one call of a layer, and not the layer itself.
constexpr auto kCallOptions = std::to_array<std::string_view>(
    {"name", "code", "input", "input_shape", "mask", "output_mask", "training", "initial_state", "query_mask",
     "value_mask", "key_mask", "attention_mask", "use_causal_mask", "return_attention_scores"});

bool is_call_option(std::string_view name) { return std::ranges::count(kCallOptions, name) > 0; }

// The call's options are checked when they are read again, as those of the layer that is called.
Layer read_shared(Options& options) {
  Layer layer{.key = options.key()};
  layer.shares = options.text("layer", std::nullopt);
  layer.inputs = read_expressions(options, "input");
  layer.name = options.text("name", "");
  for (const std::string_view option : kCallOptions)
    if (option != "name" && option != "input") options.optional(option, "{}");
  if (layer.shares.empty()) throw InputError("{}: is empty; name an earlier layer", options.key_of("layer"));
  return layer;
}

LayerKinds all_layer_kinds() {
  LayerKinds all;
  for (const auto kinds : {
           core_layers,
           convolution_layers,
           pooling_layers,
           reshaping_layers,
           normalization_layers,
           noise_layers,
           merge_layers,
           recurrent_layers,
           attention_layers,
           einsum_layers,
           wrapper_layers,
       })
    std::ranges::copy(kinds(), std::back_inserter(all));
  all.push_back({{"shared"}, read_shared});
  return all;
}

// Keras has ReLU and LeakyReLU as layers, and the nearest name here, prelu, is something else.
void refuse_bare_activation(const Setting& setting) {
  const std::optional<Setting> type = setting.member("type");
  if (!type || !type->is_text() || layers().find(type->text())) return;
  if (const std::optional<size_t> kind = activations().find(type->text()))
    throw InputError(
        R"({}: unknown layer '{}'; for the activation, write {{"type": "activation", "activation": "{}"}})",
        type->key(), type->text(), activations().spellings()[*kind][0]);
}

}  // namespace

const Catalog<Layer>& layers() {
  static const Catalog<Layer> catalog("layer", all_layer_kinds());
  return catalog;
}

Layer read_layer(const Setting& setting) {
  refuse_bare_activation(setting);
  Layer layer = layers().read(setting);
  layer.setting = setting;
  return layer;
}

Layer called_again(const Layer& original, const Layer& shared) {
  std::vector<std::string> members{fmt::format(R"("type":"{}")", original.type)};
  for (const Layer* layer : {&original, &shared}) {
    if (!layer->setting || !layer->setting->is_object()) continue;
    for (const auto& [name, value] : layer->setting->members())
      if (name != "type" && is_call_option(name) == (layer == &shared))
        members.push_back(fmt::format(R"("{}":{})", name, json_of(value.json())));
  }
  return read_layer(Setting::parse("{" + join(members) + "}", shared.key));
}

std::optional<Code> read_code(Options& options) {
  const auto place = options.optional("code", R"({"type":"string","pattern":":[0-9]+$"})");
  std::optional<Code> code = place ? Code::parse(place->text()) : std::nullopt;
  if (place && !code) place->reject(R"(a file and a line, as in "train.py:21")");
  return code;
}

Layer with_common_options(Options& options, LayerFunction apply) {
  Layer layer{.apply = std::move(apply), .key = options.key()};
  layer.name = options.text("name", "");
  layer.inputs = read_expressions(options, "input");
  layer.mask = read_mask(options, "mask");
  if (const auto mask = options.optional("output_mask", R"({"type":["string","boolean"]})"))
    layer.output_mask = Expression::parse(mask->is_text() ? mask->text()
                                          : mask->flag()  ? "true"
                                                          : "false",
                                          mask->key());
  if (const auto training = options.optional("training", R"({"type":"boolean"})")) layer.training = training->flag();
  if (const auto shape = options.optional("input_shape", kShapeSchema)) layer.input_shape = read_shape(*shape);
  layer.code = read_code(options);
  layer.trainable = options.flag("trainable", true);
  layer.activity_regularizer = read_regularizer(options, "activity_regularizer");
  return layer;
}

const std::vector<Masked>& LayerCall::counted_inputs(size_t least, size_t most) const {
  const size_t count = inputs().size();
  if (count == 0) throw InputError(R"(has no input; say which it takes, as in "input": "x.NAME")");
  if (count > 1 && most == 1)
    throw InputError("takes one input, but has {}; join them first, as with a concatenate layer", count);
  if (count < least || count > most)
    throw InputError(R"(takes {} inputs, but has {}; list them, as in "input": ["layer1", "layer2"])",
                     least == most ? std::to_string(least) : fmt::format("{} to {}", least, most), count);
  return inputs();
}

const Masked& LayerCall::only_input() const { return counted_inputs(1, 1)[0]; }

Expr LayerCall::evaluate_mask(const Expression& expression) const {
  if (expression.root.kind == Syntax::Kind::boolean && expression.root.number == 0) return {};
  return to_bool(evaluate(expression).value);
}

Shape read_shape(const Setting& setting) {
  Shape shape;
  for (const Setting& size : setting.items()) shape.push_back(size.is_null() ? -1 : size.integer(-1, kMaxElements));
  return shape;
}

Expr with_sample_shape(Expr batch, const Shape& sample, const std::string& key) {
  const auto fits = [](int64_t wanted, int64_t size) { return wanted < 0 || wanted == size; };
  Shape shape = batch.shape();
  if (shape.size() == sample.size() + 2 && shape.back() == 1) shape.pop_back();
  if (shape.size() == sample.size()) shape.push_back(1);
  if (shape.empty() || !std::ranges::equal(sample, std::span(shape).subspan(1), fits))
    throw InputError("{}: is {} for each sample, but the batch has the shape {}", key, to_string(sample),
                     to_string(batch.shape()));
  return shape == batch.shape() ? batch : reshape(batch, shape);
}

std::vector<Expression> read_expressions(Options& options, std::string_view name) {
  const auto setting = options.optional(name, R"({"type":["string","array"],"minItems":1,"items":{"type":"string"}})");
  if (!setting || (setting->is_text() && setting->text().empty())) return {};
  std::vector<Expression> expressions;
  for (const Setting& item : setting->one_or_more()) expressions.push_back(Expression::parse(item.text(), item.key()));
  if (expressions.empty()) setting->reject("a name or an expression, or a list of at least one");
  return expressions;
}

std::optional<Expression> read_mask(Options& options, std::string_view name) {
  const auto setting = options.optional(name, R"({"anyOf":[{"type":"string"},{"enum":[false]}]})");
  if (!setting) return std::nullopt;
  if (!setting->is_text() && json_of(setting->json()) != "false")
    setting->reject("an expression, or false for no mask");
  return Expression::parse(setting->is_text() ? setting->text() : "false", setting->key());
}

std::vector<int64_t> read_integer_list(Options& options, std::string_view name, int64_t min, int64_t max) {
  std::vector<int64_t> numbers;
  if (const auto setting = options.optional(name, R"({"type":["integer","array"],"items":{"type":"integer"}})"))
    for (const Setting& item : setting->one_or_more()) numbers.push_back(item.integer(min, max));
  return numbers;
}

// Unlike an optimizer, a layer has no default type.
std::string inner_layer_schema() {
  return fmt::format(R"({{"allOf":[{}],"required":["type"]}})", layers().reference());
}

Expr activate(LayerCall& call, const Activation& activation, Expr before) {
  before = call.expose("pre", before);
  const OriginScope origin(before.graph(), activation.type);
  return activation.apply(before);
}

Expr spread_mask(Expr mask, Expr value) {
  const auto fits = [](int64_t size, int64_t wanted) { return size == wanted || size == 1; };
  Shape shape = mask.shape();
  if (mask.rank() < value.rank()) shape.resize(value.rank(), 1);
  if (!std::ranges::equal(shape, value.shape(), fits))
    throw InputError("the mask has the shape {}, but needs the leading axes of {}", to_string(mask.shape()),
                     to_string(value.shape()));
  return reshape(mask, shape);
}

Expr without_logits(Expr a) {
  if (!a->logits) return a;
  const Expr plain = alias_if_older(a, a.graph().size());
  if (plain != a) plain->logits = {};
  return plain;
}

Expr unit_length(Expr a, const Axes& axes, double least) {
  return a * minimum(1 / sqrt(sum(square(a), axes, true)), 1 / least);
}

}  // namespace tapdbg
