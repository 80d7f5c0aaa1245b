#include "tapdbg/engine/callback_spec.h"

#include <cmath>
#include <variant>

#include "tapdbg/base/error.h"
#include "tapdbg/config/catalog.h"

namespace tapdbg {
namespace {

using CallbackSpec = std::variant<EarlyStoppingSpec, PlateauSpec>;

MonitorSpec read_monitor(Options& options, double min_delta, int64_t patience) {
  MonitorSpec monitor{options.key(), options.text("monitor", "val_loss")};
  const std::string mode = options.optional_choice("mode", {"auto", "min", "max"}).value_or("auto");
  if (mode != "auto") monitor.higher_is_better = mode == "max";
  monitor.min_delta = std::abs(options.number("min_delta", min_delta));
  monitor.patience = options.integer("patience", patience, 0);
  options.optional("verbose", R"({"type":["integer","boolean"]})");  // A callback always says when it acts.
  return monitor;
}

CallbackSpec read_early_stopping(Options& options) {
  return EarlyStoppingSpec{read_monitor(options, 0, 0), options.optional_number("baseline"),
                           options.flag("restore_best_weights", false), options.integer("start_from_epoch", 0, 0)};
}

CallbackSpec read_plateau(Options& options) {
  return PlateauSpec{read_monitor(options, 1e-4, 10), options.number("factor", 0.1, kZeroToBelowOne),
                     options.integer("cooldown", 0, 0), options.number("min_lr", 0, kNonNegative)};
}

const Catalog<CallbackSpec>& callback_kinds() {
  static const Catalog<CallbackSpec> catalog(
      "callback", {{{"early_stopping"}, read_early_stopping}, {{"reduce_lr_on_plateau"}, read_plateau}});
  return catalog;
}

std::string callbacks_schema() {
  const std::string one = fmt::format(R"({{"allOf":[{}],"required":["type"]}})", callback_kinds().schema());
  return fmt::format(R"({{"anyOf":[{0},{{"type":"array","items":{0}}}]}})", one);
}

}  // namespace

CallbackSpecs read_callbacks(Options& config) {
  static const std::string schema = callbacks_schema();
  const std::optional<Setting> list = config.optional("callbacks", schema);
  CallbackSpecs specs;
  for (const Setting& item : list ? list->one_or_more() : std::vector<Setting>()) {
    const CallbackSpec callback = callback_kinds().read(item);
    if (const auto* stopping = std::get_if<EarlyStoppingSpec>(&callback)) {
      specs.early_stoppings.push_back(*stopping);
    } else if (specs.plateau) {
      throw InputError("{}: is a second reduce_lr_on_plateau; keep one", item.key());
    } else {
      specs.plateau = std::get<PlateauSpec>(callback);
    }
  }
  return specs;
}

}  // namespace tapdbg
