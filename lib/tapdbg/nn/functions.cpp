#include "tapdbg/nn/functions.h"

#include "tapdbg/base/text.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/lang/call.h"
#include "tapdbg/lang/formulas.h"
#include "tapdbg/nn/activations.h"
#include "tapdbg/nn/crossentropies.h"
#include "tapdbg/nn/losses.h"

namespace tapdbg {

std::span<const EmbeddedFile> network_formulas();  // The files of formulas/.

namespace {

// The kind `name`, with those of its options that the call gives.
template <typename T>
T read_from_call(const Catalog<T>& catalog, const std::string& name, const std::vector<std::string>& options,
                 const Call& call) {
  std::string json = fmt::format(R"({{"type":"{}")", name);
  for (const std::string& option : options)
    if (call.has(option)) json += fmt::format(R"(,"{}":{})", option, call.json(option));
  return catalog.read(Setting::parse(json + "}", name));
}

template <typename T>
void define_catalog(Scope& scope, const Catalog<T>& catalog, const std::vector<std::string>& operands,
                    Expr (*apply)(const T&, const Call&)) {
  for (size_t kind = 0; kind < catalog.spellings().size(); ++kind) {
    const std::vector<std::string> options = catalog.option_names(kind);
    std::vector<std::string> parameters = operands;
    parameters.insert(parameters.end(), options.begin(), options.end());
    for (const std::string& name : catalog.spellings()[kind]) {
      scope.define_function(name, {parameters, [&catalog, name, options, apply](const Call& call) {
                                     return apply(read_from_call(catalog, name, options, call), call);
                                   }});
    }
  }
}

Expr call_loss(const Loss& loss, const Call& call) {
  const Expr y_true = to_float(call.tensor("y_true"));
  return loss.terms(y_true, to_float(call.tensor("y_pred")));
}

// Unlike the function, Keras's class reduces the terms.
Expr call_loss_object(const Loss& loss, const Call& call) {
  const std::vector<std::string> reductions{"sum_over_batch_size",     "auto", "mean",
                                            "mean_with_sample_weight", "sum",  "none"};
  const std::string& reduction = reductions[call.choice("reduction", reductions)];
  const Expr terms = call_loss(loss, call);
  if (reduction == "none" || call.is_none("reduction")) return terms;
  if (reduction == "sum") return sum(terms);
  if (!loss.ignored_class && !loss.skips_zeros) return mean(terms);
  const Expr counted = loss.ignored_class ? not_equal(call.tensor("y_true"), *loss.ignored_class) : terms > 0;
  const Expr count = maximum(sum(to_float(counted)), 1);
  return sum(terms) / count;
}

std::string keras_class_name(const std::string& type) {
  std::string name;
  for (const std::string& word : split_at(type, '_')) {
    const size_t capitals = word == "kl" || word == "ctc" ? word.size() : 1;
    for (size_t i = 0; i < word.size(); ++i) name += i < capitals ? static_cast<char>(word[i] - 'a' + 'A') : word[i];
  }
  return name;
}

void define_loss_classes(Scope& scope) {
  for (size_t kind = 0; kind < losses().spellings().size(); ++kind) {
    const std::string& type = losses().spellings()[kind][0];
    std::vector<std::string> options = losses().option_names(kind);
    std::vector<std::string> parameters{"y_true", "y_pred"};
    parameters.insert(parameters.end(), options.begin(), options.end());
    std::erase(options, "reduction");
    scope.define_function("keras." + keras_class_name(type),
                          {parameters, [type, options](const Call& call) {
                             return call_loss_object(read_from_call(losses(), type, options, call), call);
                           }});
  }
}

// axis=None takes all elements together.
Expr call_activation(const Activation& activation, const Call& call) {
  const Expr x = to_float(call.x());
  if (!call.is_none("axis") || call.graph().numerics.ignores_axis_none()) return activation.apply(x);
  return reshape(activation.apply(reshape(x, {-1})), x.shape());
}

Expr call_binary_crossentropy_terms(const Call& call) {
  const Expr target = to_float(call.tensor("target"));
  return binary_crossentropy_terms(target, to_float(call.tensor("output")), call.flag("from_logits"));
}

Expr call_ctc_loss(const Call& call) {
  return ctc_loss(call.tensor("target"), call.tensor("output"), call.tensor("target_length"),
                  call.tensor("output_length"), call.integer("mask_index", 0));
}

}  // namespace

const Scope& network_functions() {
  static const Scope& functions = []() -> const Scope& {
    static Scope scope(&builtin_functions(), Scope::Kind::builtin);
    define_catalog<Activation>(scope, activations(), {"x"}, call_activation);
    define_catalog<Loss>(scope, losses(), {"y_true", "y_pred"}, call_loss);
    define_loss_classes(scope);
    scope.define_function("_binary_crossentropy_terms",
                          {{"target", "output", "from_logits"}, call_binary_crossentropy_terms});
    scope.define_function("ctc_loss",
                          {{"target", "output", "target_length", "output_length", "mask_index"}, call_ctc_loss});
    define_window_functions(scope);
    define_formulas(scope, network_formulas());
    return scope;
  }();
  return functions;
}

}  // namespace tapdbg
