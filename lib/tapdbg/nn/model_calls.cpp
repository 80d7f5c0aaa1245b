#include "tapdbg/nn/model_calls.h"

#include <algorithm>
#include <map>
#include <set>

#include "tapdbg/base/text.h"
#include "tapdbg/graph/alias.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/lang/compile.h"

namespace tapdbg {
namespace {

// Inner models that call each other can double the work with each line of a config.
constexpr size_t kMostInnerCalls = 10'000;
constexpr int kDeepestLayer = 32;

// What the names of a layer's weights start with.
struct WeightOwner {
  std::vector<std::string> spellings;
  std::string stream;  // Draws go by position, so that naming a layer does not change them.
  bool trainable = true;
};

// A layer's name, and its position if that is another name for it. `taken` are the names that the model gives out.
std::vector<std::string> spellings_of(const Layer& layer, size_t index, const std::set<std::string>& taken) {
  const std::string position = fmt::format("layer{}", index + 1);
  if (!layer.name.empty())
    return taken.contains(position) ? std::vector{layer.name} : std::vector{layer.name, position};
  if (taken.contains(position))
    throw InputError("{}: another layer is named {}, so this one needs a name of its own", layer.key, position);
  return {position};
}

// Each has the facts of `like`.
std::vector<Name> names_under(const std::string& prefix, const std::vector<std::string>& spellings,
                              const std::string& suffix, const Name& like) {
  std::vector<Name> names(spellings.size(), like);
  for (size_t i = 0; i < names.size(); ++i) {
    names[i].text = fmt::format("{}{}{}", prefix, spellings[i], suffix);
    if (i > 0) names[i].alias_of = names[0].text;
  }
  return names;
}

}  // namespace

// One call of a model.
struct ModelCalls::Run {
  ModelCalls& calls;
  const Model& model;
  const std::optional<std::string>& prefix;
  std::map<std::string, std::pair<Layer, WeightOwner>> called;  // By path, for `shared` to find.
  size_t inner_calls = 0;
};

// One call of a layer. The calls form a tree, whose root stands for the model.
class ModelCalls::Context : public LayerCall {
 public:
  Context(Run& run, std::vector<Masked> given, bool is_training)
      : run_(run),
        scope_(&run.calls.step_.names),
        owner_{{run.model.name}, run.model.name},
        inputs_(std::move(given)),
        training_(is_training) {}

  // The layers of `model`, as parts of this one.
  std::vector<Masked> run_layers(const Model& model) {
    Scope scope(scope_);
    std::vector<Masked> values = inputs_;
    if (!values.empty()) scope.define({"x"}, values[0].value);
    for (size_t i = 0; values.size() > 1 && i < values.size(); ++i)
      scope.define({fmt::format("x{}", i + 1)}, values[i].value);
    std::set<std::string> given_names;
    for (const Layer& layer : model.layers) given_names.insert(layer.name);
    for (size_t i = 0; i < model.layers.size(); ++i) {
      const Layer& layer = model.layers[i];
      Context call(*this, scope, spellings_of(layer, i, given_names), fmt::format("layer{}", i + 1));
      values = {call.run(layer, values)};
    }
    if (!model.outputs.empty()) values.clear();
    for (const std::string& name : model.outputs) {
      const Expr value = scope.find(name);
      if (!value) throw InputError("outputs: the model has no layer '{}'; {}", name, scope.suggestion(name));
      values.push_back(run_.calls.with_mask(value));
    }
    return values;
  }

  void run_in_step(const Layer& layer, const Scope& outer) {
    Scope scope(&outer);
    Context(*this, scope, {layer.name}, layer.name).run(layer, {});
  }

  StepGraph& step() const override { return run_.calls.step_; }
  const std::vector<Masked>& inputs() const override { return inputs_; }
  bool training() const override { return training_; }
  bool trainable() const override { return owner_.trainable; }
  int64_t folded_steps() const override { return steps_; }

  Masked evaluate(const Expression& expression) const override {
    return run_.calls.with_mask(compile(expression, *scope_, step().graph));
  }

  Expr statistic(const std::string& name, const Shape& shape, const Initializer& initializer,
                 Variables::Role role) override {
    const std::vector<Name> names =
        names_under("", owner_.spellings, "." + name,
                    facts(role == Variables::Role::state ? Name::Role::slot : Name::Role::weight));
    const auto initial = [initializer, shape, stream = dotted(owner_.stream, name), seed = step().seed] {
      return initializer(shape, seed, stream);
    };
    Expr variable = step().variable({names[0].text, names.size() > 1 ? names[1].text : "", shape, role, initial});
    for (const Name& each : names)
      variable = step().names.knows(each.text) ? step().names.find(each.text) : step().define(each, variable);
    return variable;
  }

  Expr weight(const WeightOptions& options, const Shape& shape) override {
    const Expr variable = statistic(options.name, shape, options.initializer, Variables::Role::weight);
    return run_.calls.weights_.use(
        {.names = names_under("", owner_.spellings, "." + options.name, facts(Name::Role::weight)),
         .model = trainable() ? &run_.model : nullptr,
         .variable = variable,
         .constraint = options.constraint},
        options.regularizer);
  }

  Expr carried_state(const std::string& name, const Shape& shape) override {
    if (const auto known = find_carried(name); known != step().carried.end()) return expose(name, known->end);
    const Expr start = tapdbg::input(step().graph, std::make_shared<Tensor>(shape));
    step().carried.push_back({dotted(owner_.spellings[0], name), place_, start, start});
    return expose(name, start);
  }

  void carry_state(const std::string& name, Expr value) override {
    if (step().finished) return;
    CarriedState& state = *find_carried(name);
    state.end = stop_gradient(value);
    if (step().variant.phase == Phase::train)
      step().change(step().variable({.name = state.name, .shape = value.shape()}), value);
  }

  Expr expose(const std::string& suffix, Expr value) override {
    return name_new_value("." + suffix, value, suffix.ends_with("mask") ? Name::Role::mask : Name::Role::internal);
  }
  Expr output(const std::string& suffix, Masked value) override { return name_output("." + suffix, value); }

  Masked call_part(const std::string& part, const Layer& layer, std::vector<Masked> given, int64_t steps) override {
    Scope scope(scope_);
    Context call(*this, scope, {part}, part);
    call.steps_ *= steps;
    if (part.empty() && !layer.name.empty()) call.owner_.spellings.push_back(dotted(owner_.spellings[0], layer.name));
    return call.run(layer, std::move(given));
  }

  Masked call_model(const Model& model) override { return run_layers(model)[0]; }

 private:
  // A part of `outer`. Within a layer, only a part's first spelling gets names.
  Context(Context& outer, Scope& scope, std::vector<std::string> spellings, const std::string& position)
      : run_(outer.run_),
        outer_(&outer),
        depth_(outer.depth_ + 1),
        scope_(&scope),
        spellings_(std::move(spellings)),
        place_(outer.place_),
        path_(dotted(outer.path_, spellings_[0])),
        owner_{{}, dotted(outer.owner_.stream, position), outer.trainable()},
        training_(outer.training_),
        steps_(outer.steps_) {
    for (const std::string& whole : outer.owner_.spellings)
      for (const std::string& spelling : std::span(spellings_).first(depth_ == 1 ? spellings_.size() : 1))
        owner_.spellings.push_back(dotted(whole, spelling));
  }

  Masked run(const Layer& entry, std::vector<Masked> previous) {
    return with_errors_at(entry.code ? fmt::format("{} ({})", entry.key, entry.code->place()) : entry.key, [&] {
      if (depth_ > kDeepestLayer) throw InputError("layers are nested deeper than the limit of {}", kDeepestLayer);
      if (depth_ > 1 && ++run_.inner_calls > kMostInnerCalls)
        throw InputError("inner models call more layers than the limit of {}", kMostInnerCalls);
      const Layer layer = entry.shares.empty() ? entry : share(entry);
      owner_.trainable = owner_.trainable && layer.trainable;
      training_ = layer.training.value_or(training_);
      activity_regularizer_ = layer.activity_regularizer;
      const std::string model_prefix = run_.model.name.empty() ? "" : run_.model.name + ".";
      const OriginScope line(step().graph, layer.code);
      const OriginScope origin(step().graph, Pass::forward, run_.prefix.value_or(model_prefix) + path_, layer.type);
      gather_inputs(layer, std::move(previous));
      const Expr carried = inputs_.empty() ? Expr() : inputs_[0].mask;
      if (layer.mask && !inputs_.empty()) inputs_[0].mask = evaluate_mask(*layer.mask);
      if (!entry.key.empty()) place_ = entry.key;
      first_unnamed_ = step().graph.size();
      Masked result = layer.apply(*this);
      if (layer.output_mask)
        result.mask = layer.output_mask->text == "true" ? carried : evaluate_mask(*layer.output_mask);
      result.value = name_output("", result);
      for (const std::string& spelling : spellings_[0].empty() ? std::vector{layer.name} : spellings_)
        run_.called.insert_or_assign(dotted(outer_->path_, spelling), std::pair(layer, owner_));
      return result;
    });
  }

  // Takes over the weights of the layer that `entry` names, which is looked for from the innermost model outwards.
  Layer share(const Layer& entry) {
    for (const Context* around = outer_; around != nullptr; around = around->outer_) {
      const auto found = run_.called.find(dotted(around->path_, entry.shares));
      if (found == run_.called.end()) continue;
      owner_ = found->second.second;
      return called_again(found->second.first, entry);
    }
    std::vector<std::string> known;
    known.reserve(run_.called.size());
    for (const auto& [path, definition] : run_.called) known.push_back(path);
    throw InputError("no earlier layer is named '{}'; {}", entry.shares, suggest(entry.shares, known));
  }

  void gather_inputs(const Layer& layer, std::vector<Masked> previous) {
    if (layer.inputs.empty()) inputs_ = std::move(previous);
    for (const Expression& source : layer.inputs) {
      if (source.root.kind == Syntax::Kind::name && !scope_->knows(source.root.text))
        throw InputError("its input '{}' is neither x nor an earlier layer; {}", source.text,
                         scope_->suggestion(source.root.text));
      inputs_.push_back(evaluate(source));
    }
    if (inputs_.empty()) return;
    for (Masked& each : inputs_) each.value = to_float(each.value);
    if (layer.input_shape) inputs_[0].value = with_sample_shape(inputs_[0].value, *layer.input_shape, "input_shape");
    scope_->define({"input"}, inputs_[0].value);
  }

  Expr name_output(const std::string& suffix, Masked result) {
    // The output of a part that has no name of its own is named by the layer around it.
    const bool named = !suffix.empty() || !spellings_[0].empty();
    const Expr value = named ? name_new_value(suffix, result.value, Name::Role::activation) : result.value;
    if (named)
      run_.calls.mask_by_node_[value->id] =
          result.mask ? name_new_value(suffix + ".output_mask", result.mask, Name::Role::mask) : Expr();
    if (activity_regularizer_)
      run_.calls.weights_.add_penalty(
          {&run_.model, value, activity_regularizer_, 1 / static_cast<double>(step().variant.batch_size)});
    return value;
  }

  std::vector<CarriedState>::iterator find_carried(const std::string& name) const {
    return std::ranges::find(step().carried, dotted(owner_.spellings[0], name), &CarriedState::name);
  }

  Name facts(Name::Role role) const { return {.role = role, .layer = owner_.spellings[0], .place = place_}; }

  Expr name_new_value(const std::string& suffix, Expr value, Name::Role role) {
    Name like = facts(role);
    if (!suffix.empty()) like.of = run_.prefix.value_or("") + path_;
    value = name_value(suffix, alias_if_older(value, first_unnamed_), like);
    first_unnamed_ = std::max(first_unnamed_, value->id + 1);
    return value;
  }

  Expr name_value(const std::string& suffix, Expr value, const Name& like) {
    if (depth_ > 1) {
      value = name_in_outer((spellings_[0].empty() ? "" : ".") + spellings_[0] + suffix, value, like);
    } else if (run_.prefix) {
      for (const Name& name : names_under(*run_.prefix, spellings_, suffix, like)) value = step().define(name, value);
    }
    for (const Name& name : names_under("", spellings_, suffix, like)) scope_->define(name, value);
    return value;
  }

  // From outside, time steps that were folded into the batch have their own axis.
  Expr name_in_outer(const std::string& suffix, Expr value, const Name& like) {
    const int64_t steps = steps_ / outer_->steps_;
    if (!spellings_[0].empty() || value.rank() == 0 || value.shape()[0] % steps != 0)
      return outer_->name_value(suffix, value, like);
    Shape unfolded = value.shape();
    unfolded[0] /= steps;
    unfolded.insert(unfolded.begin() + 1, steps);
    return reshape(outer_->name_value(suffix, reshape(value, unfolded), like), value.shape());
  }

  Run& run_;
  Context* outer_ = nullptr;
  int depth_ = 0;
  Scope* scope_;                        // Of the model that the layer stands in.
  std::vector<std::string> spellings_;  // Its names there.
  std::string place_;                   // Its key in the config.
  std::string path_;                    // Its name in the outermost model.
  WeightOwner owner_;
  Regularizer activity_regularizer_;
  std::vector<Masked> inputs_;
  bool training_;
  int64_t steps_ = 1;
  size_t first_unnamed_ = 0;  // Earlier nodes belong to other layers, or to other names of this one.
};

ModelCalls::ModelCalls(StepGraph& step)
    : step_(step), weights_(step), step_run_(std::make_unique<Run>(Run{*this, step_model_, step_prefix_})) {}
ModelCalls::~ModelCalls() = default;

void ModelCalls::call_in_step(const Layer& layer, const Scope& scope, bool training) {
  Context(*step_run_, {}, training).run_in_step(layer, scope);
}

std::vector<Masked> ModelCalls::call(const Model& model, const std::vector<Expr>& inputs,
                                     const std::optional<std::string>& prefix, bool training) {
  std::vector<Masked> masked;
  masked.reserve(inputs.size());
  for (const Expr input : inputs) masked.push_back(with_mask(input));
  Run run{*this, model, prefix};
  return Context(run, std::move(masked), training).run_layers(model);
}

Masked ModelCalls::with_mask(Expr value) const {
  for (Expr each = value; each; each = original_of(each))
    if (const auto mask = mask_by_node_.find(each->id); mask != mask_by_node_.end()) return {value, mask->second};
  return value;
}

}  // namespace tapdbg
