// Precision, recall, AUC and their kin. A batch only counts its predictions between neighbouring thresholds; the four
// cells of the confusion matrix follow from those counts when the pass has ended.

#include <algorithm>

#include "tapdbg/base/text.h"
#include "tapdbg/graph/arrays.h"
#include "tapdbg/nn/metric_formulas.h"

namespace tapdbg {
namespace {

constexpr int64_t kMostThresholds = 100'000;
constexpr float kBelowAnyScore = -1e10F;
constexpr std::string_view kNumbersSchema = R"({"type":["number","array"],"items":{"type":"number"}})";

Expr vector_constant(Graph& graph, const std::vector<float>& values) {
  return constant(graph, Tensor({std::ssize(values)}, values));
}

std::vector<float> read_numbers(Options& options, std::string_view name, Range range) {
  const std::optional<Setting> setting = options.optional(name, kNumbersSchema);
  if (!setting) return {};
  std::vector<float> numbers;
  for (const Setting& item : setting->one_or_more()) numbers.push_back(static_cast<float>(item.number(range)));
  if (numbers.empty() || std::ssize(numbers) > kMostThresholds)
    setting->reject(fmt::format("from 1 to {} numbers", kMostThresholds));
  return numbers;
}

std::optional<int64_t> read_count(Options& options, std::string_view name, int64_t least) {
  const auto setting = options.optional(name, fmt::format(R"({{"type":"integer","minimum":{}}})", least));
  return setting ? std::optional(setting->integer(least)) : std::nullopt;
}

// Each is [thresholds, labels].
struct Confusion {
  Expr tp, fp, tn, fn;

  Expr rate(Rate which) const {
    if (which == Rate::precision) return ratio_or_zero(tp, tp + fp);
    if (which == Rate::recall) return ratio_or_zero(tp, tp + fn);
    if (which == Rate::specificity) return ratio_or_zero(tn, tn + fp);
    if (which == Rate::true_positives) return tp;
    if (which == Rate::false_positives) return fp;
    return which == Rate::true_negatives ? tn : fn;
  }
};

// Which predictions are counted, and against what. A prediction is positive if it is above the threshold.
struct Counting {
  std::vector<float> thresholds;  // Ascending; or else
  int64_t even = 0;               // this many, evenly spaced from 0 to 1.
  bool open_ends = false;         // The first of those lies just below 0.
  std::optional<int64_t> top_k;
  std::optional<int64_t> class_id;
  bool from_logits = false;
  bool takes_logits = false;  // The metric has that option.
  bool by_label = false;
  std::vector<float> label_weights;

  int64_t size() const { return even > 0 ? even : std::ssize(thresholds); }

  // How many thresholds each score is above.
  Expr exceeded(Expr scores) const {
    if (even == 0) {
      const Expr column = expand_dims(scores, -1);
      return sum(to_float(column > vector_constant(scores.graph(), thresholds)), {-1});
    }
    const Expr count = ceil(clip(scores, 0, 1) * static_cast<double>(even - 1));
    return open_ends ? maximum(count, 1) : count;
  }

  // [labels, 2, thresholds + 1]: the weight of the negatives and of the positives that exceed so many thresholds.
  Expr histogram(const MetricInputs& inputs) const {
    auto [labels, scores] = inputs.matched();
    const int64_t classes = scores.shape().back();
    if (from_logits) scores = sigmoid(scores);
    if (const Loss* loss = inputs.output().loss; takes_logits && !from_logits && loss != nullptr && loss->from_logits)
      inputs.warn(R"(sees only scores from 0 to 1, but the loss takes logits; add "from_logits": true)");
    if (top_k) {
      if (*top_k > classes) throw InputError("top_k is {}, but y_pred has {} classes", *top_k, classes);
      scores = where(argsort(argsort(-scores, -1), -1) < static_cast<double>(*top_k), scores, kBelowAnyScore);
    }
    Expr weights = inputs.weights_for(scores);
    if (!label_weights.empty() && std::ssize(label_weights) != classes)
      throw InputError("has {} label_weights, but y_pred has the shape {}", label_weights.size(),
                       to_string(scores.shape()));
    if (!label_weights.empty() && !by_label) weights = weights * vector_constant(inputs.graph(), label_weights);
    if (class_id) {
      if (*class_id >= classes) throw InputError("class_id is {}, expected one from 0 to {}", *class_id, classes - 1);
      for (Expr* each : {&labels, &scores, &weights}) *each = slice(*each, -1, *class_id, 1);
    }
    const auto bins = static_cast<double>(size() + 1);
    Expr side = to_float(not_equal(labels, 0));
    const int64_t groups = by_label ? classes : 1;
    if (by_label) side = side + 2 * arange(inputs.graph(), classes);
    const Expr first_bin = side * bins;
    return reshape(weighted_counts(first_bin + exceeded(scores), weights, groups * 2 * (size() + 1)),
                   {groups, 2, size() + 1});
  }

  Confusion confusion(Expr histogram) const {
    const int64_t n = size();
    const Expr counts = transpose(histogram, {1, 2, 0});
    const Expr below = cumsum(slice(counts, 1, 0, n), 1);
    const Expr above = flip(cumsum(flip(slice(counts, 1, 1, n), 1), 1), 1);
    return {entry_at(above, 0, 1), entry_at(above, 0, 0), entry_at(below, 0, 0), entry_at(below, 0, 1)};
  }

  MetricFormula formula(const std::function<Expr(const Confusion&)>& score, bool higher_is_better = true) const {
    const auto result = [counting = *this, score](const std::vector<Expr>& totals, const Scope&) {
      return score(counting.confusion(totals[0]));
    };
    return {.tally =
                [counting = *this, result](const MetricInputs& inputs) {
                  return Tally{{{counting.histogram(inputs)}}, result};
                },
            .higher_is_better = higher_is_better};
  }
};

// The values at the lower and at the higher threshold of each interval.
std::pair<Expr, Expr> interval_ends(Expr a) {
  const int64_t intervals = a.shape()[0] - 1;
  return {slice(a, 0, 0, intervals), slice(a, 0, 1, intervals)};
}

// Davis and Goadrich (2006): between two thresholds the counts are linear in each other, and precision is not.
Expr interpolated_pr_areas(const Confusion& cells) {
  const auto [tp_low, tp_high] = interval_ends(cells.tp);
  const auto [predicted_low, predicted_high] = interval_ends(cells.tp + cells.fp);
  const Expr gained = tp_low - tp_high;
  const Expr slope = ratio_or_zero(gained, maximum(predicted_low - predicted_high, 0));
  const Expr intercept = tp_high - slope * predicted_high;
  const Expr growth = predicted_low / predicted_high;
  const Expr safe_growth = where(minimum(predicted_low, predicted_high) > 0, growth, 1);
  const Expr area = slope * (gained + intercept * log(safe_growth));
  return ratio_or_zero(area, maximum(interval_ends(cells.tp + cells.fn).second, 0));
}

// The x and y of the curve at each threshold.
std::pair<Expr, Expr> curve_points(const Confusion& cells, const std::string& curve) {
  if (curve == "roc") return {ratio_or_zero(cells.fp, cells.fp + cells.tn), cells.rate(Rate::recall)};
  if (curve == "pr") return {cells.rate(Rate::recall), cells.rate(Rate::precision)};
  // Precision gain against recall gain: Flach and Kull (2015).
  const Expr positives = cells.tp + cells.fn;
  const Expr odds = ratio_or_zero(positives, cells.tn + cells.fp);
  const Expr recall_gain = maximum(1 - odds * ratio_or_zero(cells.fn, cells.tp), 0);
  return {where(cells.tp, recall_gain, 0), 1 - odds * ratio_or_zero(cells.fp, cells.tp)};
}

Expr curve_areas(const Confusion& cells, const std::string& curve, const std::string& method) {
  if (curve == "pr" && method == "interpolation") return interpolated_pr_areas(cells);
  const auto [x, y] = curve_points(cells, curve);
  const auto [x_low, x_high] = interval_ends(x);
  const auto [y_low, y_high] = interval_ends(y);
  const Expr width = x_low - x_high;
  if (method == "interpolation") return width * ((y_low + y_high) / 2);
  return width * (method == "minoring" ? minimum(y_low, y_high) : maximum(y_low, y_high));
}

}  // namespace

MetricFormula read_rate(Options& options, Rate rate) {
  std::vector<float> given = read_numbers(options, "thresholds", kZeroToOne);
  Counting counting;
  if (rate == Rate::precision || rate == Rate::recall) {
    counting.top_k = read_count(options, "top_k", 1);
    counting.class_id = read_count(options, "class_id", 0);
  }
  if (given.empty()) given = {counting.top_k ? kBelowAnyScore : 0.5F};
  counting.thresholds = given;
  std::ranges::sort(counting.thresholds);
  std::vector<float> order;
  order.reserve(given.size());
  for (const float threshold : given)
    order.push_back(
        static_cast<float>(std::ranges::lower_bound(counting.thresholds, threshold) - counting.thresholds.begin()));
  return counting.formula(
      [rate, order](const Confusion& cells) {
        const Expr rates = cells.rate(rate);
        return reshape(take(rates, vector_constant(rates.graph(), order), 0), order.size() == 1 ? Shape() : Shape{-1});
      },
      rate != Rate::false_positives && rate != Rate::false_negatives);
}

MetricFormula read_best_rate(Options& options, Rate wanted, Rate constrained, const char* option) {
  const double least = options.number(option, std::nullopt, kZeroToOne);
  const int64_t count = options.integer("num_thresholds", 200, 1, kMostThresholds);
  const Counting counting{
      .thresholds = {0.5F}, .even = count > 1 ? count : 0, .class_id = read_count(options, "class_id", 0)};
  return counting.formula([=](const Confusion& cells) {
    const Expr feasible = cells.rate(constrained) >= least;
    return reduce(Reduction::max, where(feasible, cells.rate(wanted), 0), {0, 1});
  });
}

MetricFormula read_auc(Options& options) {
  Counting counting{.even = options.integer("num_thresholds", 200, 2, kMostThresholds), .open_ends = true};
  const std::string curve =
      lower_case(options.optional_choice("curve", {"ROC", "PR", "PRGAIN", "roc", "pr", "prgain"}).value_or("ROC"));
  const std::string method =
      options.optional_choice("summation_method", {"interpolation", "minoring", "majoring"}).value_or("interpolation");
  counting.thresholds = read_numbers(options, "thresholds", {});
  if (!counting.thresholds.empty()) {
    counting.even = 0;
    counting.thresholds.insert(counting.thresholds.end(), {-1e-7F, 1 + 1e-7F});
    std::ranges::sort(counting.thresholds);
  }
  counting.by_label = options.flag("multi_label", false);
  read_count(options, "num_labels", 1);  // Keras needs it before it has seen y_pred.
  counting.label_weights = read_numbers(options, "label_weights", kNonNegative);
  counting.from_logits = options.flag("from_logits", false);
  const std::vector<float> shares = counting.by_label ? counting.label_weights : std::vector<float>();
  counting.takes_logits = true;
  return counting.formula([=](const Confusion& cells) {
    const Expr areas = sum(curve_areas(cells, curve, method), {0});
    if (shares.empty()) return mean(areas);
    const Expr weights = vector_constant(areas.graph(), shares);
    const Expr weighted = sum(areas * weights);
    return ratio_or_zero(weighted, sum(weights));
  });
}

}  // namespace tapdbg
