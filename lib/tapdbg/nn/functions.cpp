#include "tapdbg/nn/functions.h"

#include "tapdbg/lang/call.h"
#include "tapdbg/nn/activations.h"
#include "tapdbg/nn/losses.h"

namespace tapdbg {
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

}  // namespace

const Scope& network_functions() {
  static const Scope functions = [] {
    Scope scope(&builtin_functions());
    define_catalog<Activation>(scope, activations(), {"x"}, [](const Activation& activation, const Call& call) {
      return activation.apply(to_float(call.x()));
    });
    define_catalog<Loss>(scope, losses(), {"y_true", "y_pred"}, [](const Loss& loss, const Call& call) {
      const Expr y_true = to_float(call.tensor("y_true"));
      return loss.terms(y_true, to_float(call.tensor("y_pred")));
    });
    define_window_functions(scope);
    return scope;
  }();
  return functions;
}

}  // namespace tapdbg
