#include "tapdbg/nn/model_calls.h"

#include <algorithm>
#include <set>

#include "tapdbg/graph/ops.h"

namespace tapdbg {
namespace {

// A layer's name, and its position if that is another name for it. `taken` are the names that the model gives out.
std::vector<std::string> spellings_of(const Layer& layer, size_t index, const std::set<std::string>& taken) {
  const std::string position = fmt::format("layer{}", index + 1);
  if (!layer.name.empty())
    return taken.contains(position) ? std::vector{layer.name} : std::vector{layer.name, position};
  if (taken.contains(position))
    throw InputError("{}: another layer is named {}, so this one needs a name of its own", layer.key, position);
  return {position};
}

std::vector<Scope::Name> names_under(const std::string& prefix, const std::vector<std::string>& spellings,
                                     const std::string& suffix) {
  std::vector<Scope::Name> names;
  names.reserve(spellings.size());
  for (const std::string& spelling : spellings)
    names.push_back({fmt::format("{}{}{}", prefix, spelling, suffix), names.empty() ? "" : names[0].text});
  return names;
}

void check_input_shape(const Shape& expected, Expr input) {
  const auto fits = [](int64_t wanted, int64_t size) { return wanted < 0 || wanted == size; };
  if (input.rank() == 0 || !std::ranges::equal(expected, std::span(input.shape()).subspan(1), fits))
    throw InputError("input_shape is {} for each sample, but the batch has the shape {}", to_string(expected),
                     to_string(input.shape()));
}

}  // namespace

class ModelCalls::Context : public LayerCall {
 public:
  Context(ModelCalls& calls, const Model& model, const std::optional<std::string>& prefix, bool training)
      : calls_(calls), model_(model), prefix_(prefix), training_(training), scope_(&calls.step_.names) {
    for (const Layer& layer : model.layers) given_names_.insert(layer.name);
  }

  Expr run(Expr value) {
    scope_.define({"x"}, value);
    for (size_t i = 0; i < model_.layers.size(); ++i) {
      layer_ = &model_.layers[i];
      spellings_ = spellings_of(*layer_, i, given_names_);
      position_ = fmt::format("layer{}", i + 1);
      value = placed_at(layer_->key, [&] { return run_layer(value); });
    }
    return value;
  }

  StepGraph& step() const override { return calls_.step_; }
  Expr input() const override { return input_; }
  bool training() const override { return training_; }
  bool trainable() const override { return layer_->trainable; }
  const Scope& scope() const override { return scope_; }

  Expr statistic(const std::string& name, const Shape& shape, const Initializer& initializer,
                 Variables::Role role) override {
    const std::vector<Scope::Name> names = names_under(model_prefix(), spellings_, "." + name);
    // Draws go by position, so that naming a layer does not change them.
    const std::string stream = fmt::format("{}{}.{}", model_prefix(), position_, name);
    const auto initial = [initializer, shape, stream, seed = step().seed] { return initializer(shape, seed, stream); };
    Expr variable = step().variable({names[0].text, names.size() > 1 ? names[1].text : "", shape, role, initial});
    for (const Scope::Name& each : names)
      variable = step().names.knows(each.text) ? step().names.find(each.text) : step().define(each, variable);
    return variable;
  }

  Expr weight(const WeightOptions& options, const Shape& shape) override {
    const Expr variable = statistic(options.name, shape, options.initializer, Variables::Role::weight);
    Weight*& weight = calls_.weight_by_node_[variable->id];
    if (weight == nullptr) {
      weight = &calls_.weights_.emplace_back(Weight{names_under(model_prefix(), spellings_, "." + options.name),
                                                    trainable() ? &model_ : nullptr,
                                                    variable,
                                                    {},
                                                    options.constraint});
    }
    const Expr value = step().latest(variable);
    if (weight->versions.empty() || weight->versions.back() != value) {
      weight->versions.push_back(value);
      if (options.regularizer && trainable()) calls_.penalties_.push_back({&model_, value, options.regularizer, 1});
    }
    return value;
  }

  Expr expose(const std::string& suffix, Expr value) override { return name_output("." + suffix, value); }

 private:
  std::string model_prefix() const { return model_.name.empty() ? "" : model_.name + "."; }

  Expr name_output(const std::string& suffix, Expr value) {
    if (prefix_)
      for (const Scope::Name& name : names_under(*prefix_, spellings_, suffix)) value = step().define(name, value);
    for (const Scope::Name& name : names_under("", spellings_, suffix)) scope_.define(name, value);
    return value;
  }

  Expr run_layer(Expr previous) {
    const OriginScope origin(step().graph, Pass::forward, prefix_.value_or(model_prefix()) + spellings_[0],
                             layer_->type);
    input_ = layer_->input.empty() ? previous : scope_.find(layer_->input);
    if (!input_)
      throw InputError("its input '{}' is neither x nor an earlier layer; {}", layer_->input,
                       scope_.suggestion(layer_->input));
    input_ = to_float(input_);
    if (layer_->input_shape) check_input_shape(*layer_->input_shape, input_);
    scope_.define({"input"}, input_);
    const Expr output = name_output("", layer_->apply(*this));
    if (layer_->activity_regularizer)
      calls_.penalties_.push_back(
          {&model_, output, layer_->activity_regularizer, 1 / static_cast<double>(step().variant.batch_size)});
    return output;
  }

  ModelCalls& calls_;
  const Model& model_;
  const std::optional<std::string>& prefix_;
  bool training_;
  Scope scope_;
  std::set<std::string> given_names_;

  // Of the layer at hand.
  const Layer* layer_ = nullptr;
  std::vector<std::string> spellings_;
  std::string position_;
  Expr input_;
};

Expr ModelCalls::call(const Model& model, Expr input, const std::optional<std::string>& prefix, bool training) {
  return Context(*this, model, prefix, training).run(input);
}

std::vector<const Weight*> ModelCalls::weights_of(const std::vector<std::string>& models) const {
  std::vector<const Weight*> found;
  for (const Weight& weight : weights_)
    if (weight.model != nullptr && std::ranges::count(models, weight.model->name) > 0) found.push_back(&weight);
  return found;
}

Expr ModelCalls::with_penalties(Expr loss, const std::vector<std::string>& models) {
  if (penalties_.empty()) return loss;
  const Gradients gradients(loss);
  const OriginScope origin(step_.graph, "regularizer");
  for (const auto& [model, subject, regularizer, scale] : penalties_) {
    // A config's only model is called once, so all of its penalties count.
    if (std::ranges::count(models, model->name) == 0 || (!model->name.empty() && !gradients.reaches(subject))) continue;
    loss = loss + (scale == 1 ? regularizer(subject) : regularizer(subject) * scale);
  }
  return loss;
}

}  // namespace tapdbg
