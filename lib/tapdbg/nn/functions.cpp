#include "tapdbg/nn/functions.h"

#include "tapdbg/lang/call.h"
#include "tapdbg/lang/formulas.h"
#include "tapdbg/nn/activations.h"
#include "tapdbg/nn/crossentropies.h"
#include "tapdbg/nn/losses.h"

namespace tapdbg {

std::span<const EmbeddedFile> network_formulas();  // The files of formulas/.

namespace {

template <typename T>
void define_catalog(Scope& scope, const Catalog<T>& catalog, const std::vector<std::string>& operands,
                    Expr (*apply)(const T&, const Call&)) {
  for (size_t kind = 0; kind < catalog.spellings().size(); ++kind) {
    const std::vector<std::string> options = catalog.option_names(kind);
    std::vector<std::string> parameters = operands;
    parameters.insert(parameters.end(), options.begin(), options.end());
    for (const std::string& name : catalog.spellings()[kind]) {
      scope.define_function(name, {parameters, [&catalog, name, options, apply](const Call& call) {
                                     std::string json = fmt::format(R"({{"type":"{}")", name);
                                     for (const std::string& option : options)
                                       if (call.has(option))
                                         json += fmt::format(R"(,"{}":{})", option, call.json(option));
                                     return apply(catalog.read(Setting::parse(json + "}", name)), call);
                                   }});
    }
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
    define_catalog<Loss>(scope, losses(), {"y_true", "y_pred"}, [](const Loss& loss, const Call& call) {
      const Expr y_true = to_float(call.tensor("y_true"));
      return loss.terms(y_true, to_float(call.tensor("y_pred")));
    });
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
