#include "tapdbg/nn/metrics.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "tapdbg/base/text.h"
#include "tapdbg/keras/losses.h"

namespace tapdbg {
namespace {

// The options of a metric, less those that have Keras's defaults.
Json metric_options(KerasObject& metric, const std::string& type) {
  static const Json kUsual{{"num_thresholds", 200}, {"curve", "ROC"}, {"summation_method", "interpolation"},
                           {"label_smoothing", 0},  {"axis", -1},     {"class_aggregation", "uniform_average"},
                           {"num_regressors", 0},   {"beta", 1},      {"k", 5},
                           {"sparse_y_true", true}};
  Json entry{{"type", type}};
  if (type == "auc") metric.ignore({"num_labels"});  // The labels' shape has it.
  for (const std::string& option : metric.options()) {
    const Json value = metric.take(option);
    Json usual = kUsual.value(option, Json(false));
    if (option == "threshold" && type.starts_with("binary_")) usual = 0.5;
    if (option == "sparse_y_pred") usual = !type.starts_with("one_hot");
    if (option == "class_aggregation" && value.is_null()) return {};  // One number for each class.
    if (!value.is_null() && value != usual) entry[option] = value;
  }
  return entry;
}

// The name that a config's metric is reported under; empty if tapdbg does not take it.
std::string reported_name(const Json& entry) {
  std::string name;
  fault_in({{"metrics", Json::array({entry})}}, [&](const Setting& config) {
    Options options(config);
    name = MetricSettings(options).read({}).front().name;
  });
  return name;
}

// Null if tapdbg has no metric that computes the same. `prefix` is what Keras 2 has put before its name.
Json translate_metric(KerasObject& metric, const std::string& prefix) {
  // Keras 2 saves a metric that was given by name as a wrapper around the function that it chose.
  const bool wrapper = metric.kind() == "MeanMetricWrapper";
  const std::string kind = wrapper ? metric.part(metric.take("fn")).kind() : metric.kind();
  std::string given = metric.is_class() ? metric.part(metric.take("name", kind)).kind() : kind;
  if (given.starts_with(prefix)) given.erase(0, prefix.size());
  if (kind == "Accuracy" || (wrapper && kind == "accuracy")) return {};  // Exact equality, unlike "accuracy".
  if ((wrapper || !metric.is_class()) && (given == "accuracy" || given == "acc")) return "accuracy";

  // Keras's only functions are losses and accuracies. Another, such as `precision`, is the user's own.
  std::string type = loss_type(kind);
  const bool is_function = wrapper || metric.is_function();
  if (type.empty() && is_function && !kind.ends_with("_accuracy")) return {};
  if (type.empty()) type = keras_snake_case(kind);
  const bool is_loss = metric.is_function() || metric.module().find("losses") != std::string::npos;
  if (!is_loss && (type == "cosine_similarity" || type == "cosine_proximity")) type = "cosine_proximity";
  metric.ignore({"dtype", "reduction", "fn"});
  Json entry = metric_options(metric, type);
  const std::string usual_name = entry.is_null() ? "" : reported_name(entry);
  if (usual_name.empty()) return {};
  std::string name = fit_for_expressions(given);
  if (name == usual_name) return shortened(entry);
  if (entry.size() == 1 && loss_type(name) == type && reported_name(name) == name) return name;  // Such as "mae".
  entry["name"] = name;
  return entry;
}

// As in Keras, a second metric of one name is NAME_1.
Json with_free_name(Json entry, std::set<std::string>& taken) {
  const std::string wanted = reported_name(entry);
  std::string name = wanted;
  for (int number = 1; !taken.insert(name).second; ++number) name = fmt::format("{}_{}", wanted, number);
  if (name == wanted) return entry;
  if (entry.is_string()) entry = {{"type", entry}};
  entry["name"] = name;
  return entry;
}

}  // namespace

void translate_metrics(KerasObject& compile, const std::vector<ModelEnd>& outputs, Json& config, Remarks& remarks) {
  for (const std::string key : {"metrics", "weighted_metrics"}) {
    const Json nest = compile.take(key);
    std::vector<std::vector<Json>> given = by_output(nest, outputs);
    // Keras 2 gives every output the whole of a flat list.
    const auto is_list = [](const Json& item) { return item.is_array(); };
    if (remarks.by_keras2 && nest.is_array() && std::none_of(nest.begin(), nest.end(), is_list))
      given.assign(outputs.size(), by_output(nest, {{}}).front());
    if (given.empty()) compile.warn(fmt::format("its {} do not match the outputs, and are left out", key));
    for (size_t output = 0; output < given.size(); ++output) {
      Json list = Json::array();
      std::set<std::string> taken;
      const std::string prefix = remarks.by_keras2 && outputs.size() > 1 ? outputs[output].keras_name + "_" : "";
      for (const Json& serialized : given[output]) {
        KerasObject metric(serialized, "the metrics", remarks);
        const Json entry = translate_metric(metric, prefix);
        if (entry.is_null())
          metric.warn(fmt::format("{} is left out; it has no part in training", metric.kind()));
        else
          list.push_back(with_free_name(entry, taken));
      }
      if (!list.empty()) set_for_end(config, key, outputs, output, list);
    }
  }
}

}  // namespace tapdbg
