#include "tapdbg/nn/total_loss.h"

#include <algorithm>

#include "tapdbg/base/text.h"
#include "tapdbg/graph/op.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/lang/compile.h"

namespace tapdbg {
namespace {

// A class that is not listed has the weight 1.
Expr weights_of_classes(Expr y_true, const std::map<int64_t, double>& class_weight) {
  const int64_t lowest = std::min<int64_t>(class_weight.begin()->first, 0);
  const int64_t unlisted = class_weight.rbegin()->first - lowest + 1;
  std::vector<float> table(unlisted + 1, 1);
  for (const auto& [id, weight] : class_weight) table[id - lowest] = static_cast<float>(weight);
  Expr ids = floor(y_true + 0.5);
  if (!y_true.graph().numerics.class_weight_rounds_half_up()) {
    const Expr is_odd_tie = equal(y_true % 2, 0.5);
    ids = ids - is_odd_tie;
  }
  if (y_true.rank() > 1) ids = y_true.shape().back() > 1 ? argmax(y_true, -1) : sum(ids, {-1});
  if (lowest < 0) ids = ids - static_cast<double>(lowest);
  const Expr capped = minimum(ids, static_cast<double>(unlisted));
  const Expr entries = where(ids < 0, static_cast<double>(unlisted), capped);
  return take(constant(y_true.graph(), Tensor({unlisted + 1}, table)), entries, 0);
}

// `weights` in a shape that broadcasts to `terms`. Its axes are their first ones: samples, and perhaps time steps.
Expr aligned(Expr weights, Expr terms, const std::string& key) {
  Shape shape = weights.shape();
  while (std::ssize(shape) > terms.rank() && shape.size() > 1 && shape.back() == 1) shape.pop_back();
  if (terms.rank() == 0)
    throw InputError("{}: needs a loss with a term for each sample, but this one has the shape []", key);
  const auto fits = [](int64_t weight, int64_t term) { return weight == term || weight == 1 || term == 1; };
  shape.resize(std::max<size_t>(shape.size(), terms.rank()), 1);
  if (!std::ranges::equal(shape, terms.shape(), fits))
    throw InputError("{}: has the shape {}, and the terms of the loss {}; expected a weight for each sample or term",
                     key, to_string(weights.shape()), to_string(terms.shape()));
  return reshape(weights, shape);
}

// Either may be nothing.
Expr product_of_weights(Expr a, Expr b) {
  if (!a || !b) return a ? a : b;
  while (a.rank() < b.rank()) a = expand_dims(a, -1);
  while (b.rank() < a.rank()) b = expand_dims(b, -1);
  return a * b;
}

class LossBuilder {
 public:
  LossBuilder(const OutputLoss& spec, ModelOutput& output, StepGraph& step)
      : spec_(spec),
        builtin_(std::get_if<Loss>(&spec.terms)),
        output_(output),
        step_(step),
        name_(dotted("loss", spec.output)),
        scope_(&step.names) {
    for (const char* stem : {"y_true", "y_pred", "sample_weight"})
      if (const std::string own = dotted(stem, spec.output); !spec.output.empty() && step.names.knows(own))
        scope_.define_lazily({stem}, [&step, own] { return step.names.find(own); });
  }

  Expr build() {
    for (const Expression& assignment : spec_.assignments) assign(assignment);
    const OriginScope origin(step_.graph, Pass::forward, name_, builtin_ ? builtin_->type : "mean");
    Expr terms = builtin_ ? builtin_terms() : to_float(compile(std::get<Expression>(spec_.terms), scope_, step_.graph));
    const Expr weights = weights_for(terms);
    if (weights) terms = terms * weights;
    terms = step_.define({.text = name_ + ".per_sample", .role = Name::Role::loss, .place = spec_.key}, terms);
    if (reduction() == Loss::Reduction::sum) return sum(terms);
    if (reduction() == Loss::Reduction::mean || !weights) return mean(terms);
    const Expr total = sum(weights);
    const Expr divisor = total + equal(total, 0);
    return sum(terms) / divisor;
  }

 private:
  Loss::Reduction reduction() const { return builtin_ ? builtin_->reduction : Loss::Reduction::mean; }

  void assign(const Expression& assignment) {
    const std::string& own = assignment.assigned;
    const std::string name = own.empty() ? "print" : spec_.output.empty() ? own : name_ + "." + own;
    const OriginScope line(step_.graph, assignment.code);
    const OriginScope origin(step_.graph, Pass::forward, name);
    const Expr value = compile(assignment, scope_, step_.graph);
    if (!own.empty()) scope_.define({own}, step_.assign(name, value, assignment.where));
  }

  Expr compared(const std::string& stem, const std::string& where) const {
    const std::string name = dotted(stem, spec_.output);
    std::vector<std::string> others;
    for (const NamedExpr& field : step_.fields)
      if (field.name.starts_with(stem)) others.push_back(field.name);
    if (!step_.names.knows(name) && !others.empty())
      throw ExpressionError("{}: needs {}, but the data has {}; give each target the key of its output", where, name,
                            join(others));
    return compared_tensor(step_, name, where);
  }

  // Broadcasting aligns last axes, so between tensors of two ranks it pairs a sample's target with other samples.
  void warn_of_misalignment(Expr y_true, Expr y_pred, size_t first_node) const {
    if (y_true.rank() == y_pred.rank() || y_true.size() == 1 || y_pred.size() == 1) return;
    for (size_t id = first_node; id < step_.graph.size(); ++id) {
      const Expr node = step_.graph[id];
      const auto reads_one_like = [&](Expr a) {
        return std::ranges::any_of(node->inputs, [&](Expr operand) { return operand.shape() == a.shape(); });
      };
      if (!node->op->map() || !reads_one_like(y_true) || !reads_one_like(y_pred)) continue;
      return step_.warnings.push_back(fmt::format(
          "{}: broadcasting y_true {} against y_pred {} gives {}, which sets targets against other samples' "
          "predictions; give them one shape",
          spec_.key, to_string(y_true.shape()), to_string(y_pred.shape()), to_string(node.shape())));
    }
  }

  Expr builtin_terms() {
    const Expr y_pred = compared("y_pred", spec_.key);
    const Expr y_true = compared("y_true", spec_.key);
    return with_errors_at(spec_.key, [&] {
      if (builtin_->labels == Loss::Labels::binary) step_.label_rules.push_back({y_true, 0});
      if (builtin_->labels == Loss::Labels::ids) {
        std::erase_if(step_.label_rules, [&](const LabelRule& rule) { return rule.labels == y_true; });
        step_.label_rules.push_back(
            {y_true, y_pred.shape()[checked_axis(builtin_->class_axis, y_pred.shape())], builtin_->ignored_class});
      }
      const size_t first_node = step_.graph.size();
      const Expr terms = builtin_->terms(y_true, y_pred);
      warn_of_misalignment(y_true, y_pred, first_node);
      if (builtin_->skips_zeros) unignored_ = to_float(terms > 0);
      if (!builtin_->ignored_class) return terms;
      if (reduction() == Loss::Reduction::sum) return terms;  // Those that are ignored are 0.
      const Expr counts = not_equal(y_true, *builtin_->ignored_class);
      if (output_.mask || reduction() != Loss::Reduction::mean) {
        unignored_ = to_float(counts);
        return terms;
      }
      // The mean is over the terms that are not ignored.
      return terms * (static_cast<double>(terms.size()) / maximum(to_float(sum(counts)), 1));
    });
  }

  // As in Keras, a mean is over the terms that the mask keeps. A loss that has reduced the mask's axes ignores it.
  Expr weights_of_mask(Expr terms) const {
    const auto fit = [&](Expr mask) { return aligned(mask, terms, spec_.key + ": the mask"); };
    const bool applies = output_.mask && (builtin_ != nullptr || terms.rank() >= output_.mask.rank());
    const Expr kept = applies ? fit(to_float(output_.mask)) : Expr();
    const Expr mask = product_of_weights(kept, unignored_ ? fit(unignored_) : Expr());
    if (!mask || reduction() != Loss::Reduction::mean) return mask;
    return mask * (static_cast<double>(mask.size()) / maximum(sum(mask), 1));
  }

  // Nothing if every term counts once.
  Expr weights_for(Expr terms) {
    Expr weights;
    if (const Expr given = output_.sample_weight; given && !depends_on(terms, {&given, 1}))
      weights = aligned(given, terms, "sample_weight");
    if (!spec_.class_weight.empty() && step_.variant.phase == Phase::train) {
      const Expr by_class = weights_of_classes(compared("y_true", "class_weight"), spec_.class_weight);
      weights = product_of_weights(weights, aligned(by_class, terms, "class_weight"));
      output_.sample_weight = product_of_weights(output_.sample_weight, by_class);
    }
    return product_of_weights(weights, weights_of_mask(terms));
  }

  const OutputLoss& spec_;
  const Loss* builtin_;
  ModelOutput& output_;
  StepGraph& step_;
  std::string name_;
  Scope scope_;     // In it y_true and y_pred are this output's.
  Expr unignored_;  // 0 where the label is the loss's `ignore_class`, if the terms do not allow for that yet.
};

}  // namespace

Expr sample_weight_of(const StepGraph& step, const std::string& output) {
  const auto is_weight = [](const NamedExpr& field) { return field.name.starts_with("sample_weight"); };
  if (std::ranges::none_of(step.fields, is_weight)) return {};
  const Expr own = step.names.find(dotted("sample_weight", output));
  return own ? own : step.names.find("sample_weight");
}

Expr add_total_loss(const TotalLoss& total_loss, std::vector<ModelOutput>& outputs, StepGraph& step) {
  for (ModelOutput& output : outputs) output.sample_weight = sample_weight_of(step, output.key);
  Expr total;
  for (const OutputLoss& loss : total_loss.losses) {
    ModelOutput all{.sample_weight = sample_weight_of(step, "")};
    const auto own = std::ranges::find(outputs, loss.output, &ModelOutput::key);
    ModelOutput& output = own != outputs.end() ? *own : all;
    output.loss = std::get_if<Loss>(&loss.terms);
    Expr part = LossBuilder(loss, output, step).build();
    if (!loss.output.empty()) part = step.assign(dotted("loss", loss.output), part, loss.key, Name::Role::loss);
    const OriginScope origin(step.graph, Pass::forward, "loss", "loss_weights");
    if (loss.weight != 1) part = part * loss.weight;
    total = total ? total + part : part;
  }
  return total;
}

}  // namespace tapdbg
