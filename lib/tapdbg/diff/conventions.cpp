#include "tapdbg/diff/conventions.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "tapdbg/base/log.h"

namespace tapdbg {
namespace {

std::optional<Setting> member_of(const std::optional<Setting>& object, std::string_view name) {
  return object ? object->member(name) : std::nullopt;
}

struct FirstOptimizer {
  explicit FirstOptimizer(const Config& config) : setting(member_of(config.root(), "optimizer")) {
    if (const auto several = member_of(config.root(), "optimizers"); several && !several->members().empty())
      setting = several->members()[0].second;
    const std::optional<Setting> kind = setting && setting->is_text() ? setting : member_of(setting, "type");
    if (kind) type = kind->text();
  }

  double number(std::string_view name, double fallback) const {
    const std::optional<Setting> given = member_of(setting, name);
    return given && given->is_number() ? given->number() : fallback;
  }
  bool is_torch() const { return type.starts_with("torch_"); }

  std::optional<Setting> setting;
  std::string type;
};

}  // namespace

std::string optimizers_text(const Config& config) {
  for (const char* key : {"optimizer", "optimizers"})
    if (const std::optional<Setting> setting = member_of(config.root(), key)) return json_of(setting->json());
  return "";
}

Conventions::Conventions(const align::Alignment& alignment) : alignment_(alignment) {
  FirstOptimizer keras(alignment.parts(0).pass().trainer().spec().config);
  FirstOptimizer torch(alignment.parts(1).pass().trainer().spec().config);
  if (keras.is_torch()) std::swap(keras, torch);
  are_unlike_ = torch.is_torch() && !keras.is_torch();
  squares_parts_ = are_unlike_ && !keras.type.empty() && keras.type != "sgd";
  const double epsilon = keras.number("epsilon", 1e-7);
  const auto is_adam = [](const std::string& type) { return type.ends_with("adam") || type.ends_with("adamw"); };
  if (are_unlike_ && is_adam(keras.type) && is_adam(torch.type) && epsilon == torch.number("eps", 1e-8))
    adam_epsilon_ = epsilon / std::sqrt(1 - keras.number("beta_2", 0.999));
  note_summands(0);
  note_summands(1);
}

void Conventions::note_summands(size_t side) const {
  const align::WeightParts& parts = alignment_.parts(side);
  const std::vector<align::Stored>& weights = parts.pass().weights();
  std::set<std::pair<size_t, size_t>> sums;
  for (size_t i = 0; i < parts.size(); ++i)
    if (const size_t principal = alignment_.weights().principals(side)[i]; principal != i)
      sums.emplace(parts[principal].weight, parts[i].weight);
  for (const auto& [first, second] : sums)
    if (weights[first].trained && weights[second].trained)
      log_warning(fmt::format("{} trains both {} and {} where {} has one bias, so their sum learns twice as fast",
                              side == 0 ? 'A' : 'B', weights[first].name, weights[second].name, side == 0 ? 'B' : 'A'));
}

void Conventions::excuse(size_t weight, std::span<const float> gradient, std::span<const float> a, std::span<float> b) {
  const align::WeightParts& parts = alignment_.parts(0);
  const auto part = std::ranges::find(parts.all(), weight, &align::WeightPart::weight);
  if (!are_unlike_ || part == parts.all().end()) return;
  const align::Stored& stored = parts.pass().weights()[weight];
  const auto allow = [&](const std::string& reason, const std::function<double(size_t)>& gap) {
    for (size_t i = 0; i < a.size(); ++i) {
      if (a[i] == b[i] || !(std::abs(a[i] - b[i]) <= gap(i))) continue;
      b[i] = a[i];
      if (std::ranges::count(told_, reason) == 0) log_warning(told_.emplace_back(reason));
    }
  };
  if (part->use == align::WeightPart::Use::variance && !stored.trained) {
    // The data that the statistic follows, ahead of the sum over it.
    Expr data = part->input;
    while (data.size() <= stored.node.size() && !data->inputs.empty())
      data =
          *std::ranges::max_element(data->inputs, {}, [&](Expr input) { return parts.pass().follows_source(input); });
    const int64_t count = std::max<int64_t>(2, data.size() / stored.node.size());
    allow("running variances differ a little: PyTorch divides a batch's by n - 1, and Keras by n",
          [&](size_t i) { return (stored.values()[i] + std::max(a[i], b[i])) / static_cast<double>(count - 1); });
  } else if (part->use == align::WeightPart::Use::table && squares_parts_) {
    allow("updates of embeddings are not compared: Keras squares each token's gradient, and PyTorch their sum",
          [](size_t) { return INFINITY; });
  } else if (adam_epsilon_ > 0 && !gradient.empty()) {
    double step = 0;
    for (size_t i = 0; i < a.size(); ++i) step = std::max<double>({step, std::abs(a[i]), std::abs(b[i])});
    allow(
        "updates differ where gradients are small: Keras's Adam adds epsilon before the bias correction, and "
        "PyTorch's after it",
        [&](size_t i) { return 2 * step * adam_epsilon_ / (std::abs(gradient[i]) + adam_epsilon_); });
  }
}

}  // namespace tapdbg
