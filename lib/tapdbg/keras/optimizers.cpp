#include "tapdbg/keras/optimizers.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "tapdbg/base/text.h"
#include "tapdbg/keras/schedules.h"
#include "tapdbg/nn/optimizers.h"

namespace tapdbg {
namespace {

// The slots that an optimizer always has, in Keras's order.
const std::map<std::string, std::vector<std::string>>& optimizer_slots() {
  static const std::map<std::string, std::vector<std::string>> kSlots{
      {"sgd", {}},
      {"adam", {"m", "v"}},
      {"adamw", {"m", "v"}},
      {"nadam", {"m", "v"}},
      {"adamax", {"m", "u"}},
      {"lamb", {"m", "v"}},
      {"muon", {"m", "v"}},
      {"lion", {"momentum"}},
      {"rmsprop", {"velocity"}},
      {"adagrad", {"accumulator"}},
      {"ftrl", {"accumulator", "linear"}},
      {"adafactor", {"r", "c", "v"}},
      {"adadelta", {"accumulated_grad", "accumulated_delta_var"}},
  };
  return kSlots;
}

// Whatever options of the config's optimizer are left.
void pass_optimizer_options(KerasObject& optimizer, Json& entry) {
  const std::string type = entry.at("type");
  const Json off{{"amsgrad", false}, {"centered", false}, {"nesterov", false}, {"momentum", 0}};
  for (const std::string& option : optimizers().option_names(optimizers().find(type).value())) {
    if (!optimizer.has(option)) continue;
    optimizer.pass(entry, option, type == "muon" ? Json() : off.value(option, Json()));
    // For Muon, None turns off what is on by default.
    if (type == "muon" && !entry.contains(option)) entry[option] = option == "weight_decay" ? Json(0) : Json();
  }
}

Json take_learning_rate(KerasObject& optimizer, int64_t iterations) {
  const std::string done =
      iterations == 1 ? "step" : fmt::format("(step {} {})", iterations ? '+' : '-', std::abs(iterations - 1));
  Json rate = optimizer.take("learning_rate", optimizer.take("lr"));
  if (!rate.is_null() && !rate.is_number()) {
    KerasObject schedule = optimizer.part(rate);
    rate = translate_schedule(schedule, done);
  }
  const Json decay = optimizer.take("decay", 0);
  if (decay == 0) return rate;
  const std::string start = rate.is_string() ? fmt::format("({})", rate.get<std::string>()) : literal(rate);
  return fmt::format("{} / (1 + {} * {})", start, literal(decay), done);
}

void pass_clipping(KerasObject& optimizer, Json& entry, std::string_view version) {
  // Before it moved into TensorFlow, Keras meant the norm of all gradients by `clipnorm`.
  const bool standalone = version.size() > 3 && version < "2.4" && version[3] == '.' && !version.ends_with("-tf");
  int clips = 0;
  for (const std::string option : {"clipnorm", "clipvalue", "global_clipnorm"}) {
    const Json limit = optimizer.take(option, 0);
    if (limit == 0 || (limit.is_number() && std::isinf(limit.get<double>()))) continue;
    entry[standalone && option == "clipnorm" ? "global_clipnorm" : option] = limit;
    if (++clips == 2) optimizer.refuse("two kinds of gradient clipping at once");
  }
}

// The optimizers that Keras 2.11 replaced had formulas of their own, which Keras 3 drops on loading a file.
void warn_of_old_formula(const KerasObject& optimizer, const Json& entry) {
  const Json& type = entry.at("type");
  if (type == "adagrad" || (type == "rmsprop" && !entry.contains("momentum")))
    optimizer.warn("Keras 2 added epsilon after the square root; training goes on with it inside, as in Keras 3");
  if (type == "nadam") optimizer.warn("Keras 2 raised Nadam's momentum more slowly; training goes on as in Keras 3");
}

}  // namespace

OptimizerTranslation translate_optimizer(const Description& description, int64_t iterations, Remarks& remarks) {
  const Json given = description.training.value("optimizer", description.training.value("optimizer_config", Json()));
  if (given.is_null()) return {};
  KerasObject optimizer(given, "the optimizer", remarks);
  std::string type = lower_case(optimizer.kind());
  for (const std::string_view package : {"custom>", "experimentaloptimizer>"})  // Keras 2 files its own under these.
    if (description.by_keras2() && type.starts_with(package)) type.erase(0, package.size());
  const auto slots = optimizer_slots().find(type);
  if (slots == optimizer_slots().end() || !optimizers().find(type)) {
    optimizer.refuse(optimizer.kind());
    return {};
  }

  const bool old = description.by_keras2() && !optimizer.has("use_ema");
  if (type == "nadam") optimizer.ignore({"decay", "schedule_decay"});
  OptimizerTranslation result{.entry = {{"type", type}},
                              .may_have_spare_run = type == "sgd" || (old && type == "adam")};
  Json& entry = result.entry;
  if (const Json rate = take_learning_rate(optimizer, iterations); !rate.is_null()) entry["learning_rate"] = rate;
  pass_clipping(optimizer, entry, description.version);
  optimizer.ignore({"name", "ema_momentum", "ema_overwrite_frequency", "jit_compile", "is_legacy_optimizer"});
  pass_optimizer_options(optimizer, entry);
  optimizer.finish();

  if (old) {
    warn_of_old_formula(optimizer, entry);
    for (const std::string& slot : slots->second) result.runs.push_back({slot});
  } else if (!slots->second.empty()) {
    result.runs.push_back(slots->second);
  }
  if (entry.contains("amsgrad")) result.runs.push_back({"v_max"});
  if (entry.contains("momentum") && type != "muon") result.runs.push_back({"momentum"});
  if (entry.contains("centered")) result.runs.push_back({"average_gradient"});
  return result;
}

std::optional<Shape> slot_shape(const Json& optimizer, const std::string& slot, const std::string& weight,
                                Shape shape) {
  if (slot == "r" || slot == "c") {  // Adafactor's means over the last axis and over the one before it.
    if (shape.size() < 2) return Shape();
    shape.erase(shape.end() - (slot == "r" ? 1 : 2));
  }
  if (slot != "v" || optimizer.value("type", "") != "muon" || shape.size() != 2) return shape;
  // Muon leaves some matrices to AdamW.
  std::vector<std::string> words = optimizer.value("exclude_layers", std::vector<std::string>());
  if (optimizer.value("exclude_embeddings", true)) words.emplace_back("embedding");
  const auto in_name = [&](const std::string& word) { return weight.find(word) != std::string::npos; };
  return std::ranges::any_of(words, in_name) ? std::optional(shape) : std::nullopt;
}

float nadam_product(double beta_1, int64_t iterations) {
  constexpr int64_t kSettled = 1000;  // By then each factor is beta_1.
  double product = std::pow(beta_1, iterations);
  for (int64_t step = 1; step <= std::min(iterations, kSettled); ++step) product *= 1 - 0.5 * std::pow(0.96, step);
  return static_cast<float>(std::min(std::abs(product), 1.0));
}

}  // namespace tapdbg
