#include "tapdbg/keras/losses.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

namespace tapdbg {
namespace {

// Empty if tapdbg has no such loss.
std::string loss_type(const std::string& kind) {
  static const std::set<std::string> kLosses{"mean_squared_error",
                                             "mean_absolute_error",
                                             "huber",
                                             "log_cosh",
                                             "binary_crossentropy",
                                             "categorical_crossentropy",
                                             "sparse_categorical_crossentropy",
                                             "hinge",
                                             "kl_divergence",
                                             "poisson",
                                             "cosine_similarity"};
  static const std::map<std::string, std::string> kAliases{{"mse", "mean_squared_error"},
                                                           {"mae", "mean_absolute_error"},
                                                           {"bce", "binary_crossentropy"},
                                                           {"kld", "kl_divergence"},
                                                           {"kullback_leibler_divergence", "kl_divergence"},
                                                           {"logcosh", "log_cosh"},
                                                           {"log_cosh_error", "log_cosh"},
                                                           {"huber_loss", "huber"}};
  const std::string name = keras_snake_case(kind);
  if (kAliases.contains(name)) return kAliases.at(name);
  return kLosses.contains(name) ? name : "";
}

// compile() takes lists and dictionaries with an item for each output.
void collect_objects(const Json& value, std::vector<Json>& objects) {
  if (value.is_structured() && !value.contains("class_name")) {
    for (const Json& item : value) collect_objects(item, objects);
  } else if (!value.is_null()) {
    objects.push_back(value);
  }
}

std::vector<Json> objects_under(const Json& training, const std::string& key) {
  std::vector<Json> objects;
  collect_objects(training.value(key, Json()), objects);
  return objects;
}

Json translate_one_loss(const Json& given, Remarks& remarks) {
  KerasObject loss(given, "the loss", remarks);
  const std::string type = loss_type(loss.kind());
  if (type.empty()) {
    loss.refuse(loss.kind() + "; import a copy loaded with compile=False, and write the loss as an expression");
    return {};
  }
  if (loss.kind() == "Huber" && loss.has("name") && !loss.has("delta"))
    loss.warn(
        "Keras 3 does not save Huber's delta; it is now 1, as it would be in Keras; set loss.delta if it was not");
  Json translated{{"type", type}};
  loss.pass(translated, "from_logits", false);
  loss.pass(translated, "label_smoothing", 0);
  loss.pass(translated, "ignore_class");
  loss.pass(translated, "axis", -1);
  loss.pass(translated, "delta", 1);
  const Json reduction = loss.take("reduction", loss.has("reduction") ? "none" : "mean");
  if (reduction == "sum")
    translated["reduction"] = reduction;
  else if (reduction != "mean" && reduction != "sum_over_batch_size" && reduction != "auto")
    loss.refuse("the reduction " + reduction.dump());
  loss.ignore({"name", "fn", "dtype"});
  loss.finish();
  return translated.size() == 1 ? Json(type) : translated;
}

// Empty if tapdbg has no metric that computes the same.
std::string metric_name(KerasObject& metric) {
  static const std::set<std::string> kAccuracies{"binary_accuracy", "categorical_accuracy",
                                                 "sparse_categorical_accuracy"};
  // Keras 2 saves a metric that was given by name as a wrapper around the function that it chose.
  const bool wrapper = metric.kind() == "MeanMetricWrapper";
  const std::string given = wrapper ? metric.part(metric.take("name")).kind() : metric.kind();
  const std::string function = wrapper ? metric.part(metric.take("fn")).kind() : metric.kind();
  const bool plain = metric.take("threshold", 0.5) == 0.5 && metric.take("from_logits", false) == false &&
                     metric.take("label_smoothing", 0) == 0 && metric.take("axis", -1) == -1 &&
                     metric.take("ignore_class").is_null();
  if (!plain || function == "CosineSimilarity") return {};  // That metric has the other sign from the loss.
  if (given == "accuracy" || given == "acc") return "accuracy";
  if (kAccuracies.contains(keras_snake_case(function))) return keras_snake_case(function);
  return given == "mse" || given == "mae" ? given : loss_type(function);
}

}  // namespace

Json translate_loss(const Json& training, Remarks& remarks) {
  Json translated;
  for (const Json& loss : objects_under(training, "loss")) translated = translate_one_loss(loss, remarks);
  for (const Json& weight : objects_under(training, "loss_weights"))
    if (weight != 1) KerasObject({}, "the loss", remarks).refuse("loss_weights");
  return translated;
}

Json translate_metrics(const Json& training, Remarks& remarks) {
  Json names = Json::array();
  for (const char* key : {"metrics", "weighted_metrics"}) {
    for (const Json& given : objects_under(training, key)) {
      KerasObject metric(given, "the metrics", remarks);
      const std::string name = metric_name(metric);
      if (name.empty())
        metric.warn(fmt::format("{} is left out; it has no part in training", metric.kind()));
      else if (std::find(names.begin(), names.end(), name) == names.end())
        names.push_back(name);
    }
  }
  return names;
}

}  // namespace tapdbg
