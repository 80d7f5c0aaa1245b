#include <algorithm>

#include "tapdbg/base/text.h"
#include "tapdbg/nn/total_loss.h"

namespace tapdbg {
namespace {

std::map<int64_t, double> read_class_weight(const Setting& setting) {
  constexpr int64_t kMostClasses = 1 << 24;
  std::map<int64_t, double> weights;
  for (const auto& [key, weight] : setting.members()) {
    const std::optional<int64_t> id = parse_integer(key);
    if (!id || *id >= kMostClasses || *id <= -kMostClasses)
      throw InputError(R"({}: found the key '{}', expected a class id of a size below {}, as in {{"0": 1, "1": 9}})",
                       setting.key(), key, kMostClasses);
    weights[*id] = weight.number(kNonNegative);
  }
  return weights;
}

bool names_a_loss(const Setting& setting) {
  return setting.is_object() || (setting.is_text() && is_identifier(setting.text()) && setting.text() != "y_pred");
}

OutputLoss read_loss(const Setting& setting, const std::string& output) {
  if (names_a_loss(setting)) return {output, setting.key(), {}, losses().read(setting)};
  const std::vector<Setting> lines = setting.one_or_more();
  if (lines.empty() || !lines.back().is_text())
    setting.reject("a loss's name, an expression, or assignments that end in an expression");
  std::vector<Expression> assignments;
  for (const Setting& line : std::span(lines).first(lines.size() - 1))
    assignments.push_back(Expression::parse_assignment(line.text(), line.key()));
  Expression last = Expression::parse_either(lines.back().text(), lines.back().key());
  if (!last.assigned.empty() && last.assigned != "loss") {
    assignments.push_back(last);
    last = Expression::parse(last.assigned, last.where);
  }
  return {output, setting.key(), std::move(assignments), std::move(last)};
}

// Whether it is written for one output at a time, rather than for the model as a whole.
bool suits_any_output(const OutputLoss& loss) {
  const auto reads_one = [](const Expression& line) {
    return std::ranges::any_of(line.names(), [](const std::string& name) { return name == "y_pred"; });
  };
  const Expression* last = std::get_if<Expression>(&loss.terms);
  return last == nullptr || reads_one(*last) || std::ranges::any_of(loss.assignments, reads_one);
}

// The value for each output that has one: from an object by name, or from a list by position.
std::vector<std::pair<std::string, Setting>> by_output(const Setting& setting,
                                                       const std::vector<std::string>& outputs) {
  std::vector<std::pair<std::string, Setting>> found;
  if (setting.is_list()) {
    const std::vector<Setting> items = setting.items();
    if (items.size() != outputs.size()) setting.reject(fmt::format("one entry for each output ({})", join(outputs)));
    for (size_t i = 0; i < items.size(); ++i) found.emplace_back(outputs[i], items[i]);
  } else {
    found = setting.members();
  }
  const auto position = [&](const auto& entry) { return std::ranges::find(outputs, entry.first) - outputs.begin(); };
  for (const auto& entry : found)
    if (position(entry) == std::ssize(outputs))
      throw InputError("{}: the model has no output '{}'; {}", setting.key(), entry.first,
                       suggest(entry.first, outputs));
  std::ranges::sort(found, {}, position);
  std::erase_if(found, [](const auto& entry) { return entry.second.is_null(); });
  if (outputs.size() == 1 && !found.empty()) found[0].first.clear();
  return found;
}

bool goes_by_output(const Setting& loss, const std::vector<std::string>& outputs) {
  const auto is_output = [&](const auto& member) { return std::ranges::count(outputs, member.first) > 0; };
  if (loss.is_object() && outputs.size() == 1)
    return !loss.has("type") && std::ranges::any_of(loss.members(), is_output);
  if (loss.is_object()) return !loss.has("type") || std::ranges::count(outputs, "type") > 0;
  if (!loss.is_list() || outputs.size() == 1 || loss.items().empty()) return false;
  const Setting first = loss.items()[0];
  return !first.is_text() || Expression::parse_either(first.text(), first.key()).assigned.empty();
}

std::vector<OutputLoss> read_losses(const Setting& setting, const std::vector<std::string>& outputs) {
  std::vector<OutputLoss> read;
  if (goes_by_output(setting, outputs)) {
    for (const auto& [output, loss] : by_output(setting, outputs)) read.push_back(read_loss(loss, output));
    if (read.empty()) setting.reject("a loss for at least one output");
    return read;
  }
  const OutputLoss loss = read_loss(setting, "");
  if (outputs.size() == 1 || !suits_any_output(loss)) return {loss};
  for (const std::string& output : outputs) read.emplace_back(loss).output = output;
  return read;
}

OutputLoss& loss_of(TotalLoss& total_loss, const std::string& output, const Setting& wanting) {
  const auto found = std::ranges::find(total_loss.losses, output, &OutputLoss::output);
  if (found == total_loss.losses.end())
    throw InputError("{}: the output '{}' has no loss of its own; give it one in `loss`", wanting.key(), output);
  return *found;
}

}  // namespace

LossSettings::LossSettings(Options& config) {
  // Unlike an optimizer, a loss has no default type.
  const std::string one = fmt::format(
      R"({{"anyOf":[{{"allOf":[{}],"required":["type"]}},{{"type":["string","array"],"items":{{"type":"string"}}}}]}})",
      losses().reference());
  loss = config.optional("loss", fmt::format(R"({{"anyOf":[{0},{{"type":["object","array"],"not":{{"type":"object",)"
                                             R"("required":["type"]}},"items":{1},"additionalProperties":{1}}}]}})",
                                             one, fmt::format(R"({{"anyOf":[{},{{"type":"null"}}]}})", one)));
  loss_weights = config.optional(
      "loss_weights",
      R"({"type":["number","array","object"],"items":{"type":"number"},"additionalProperties":{"type":"number"}})");
  constexpr std::string_view kClasses = R"({"type":"object","propertyNames":{"pattern":"^-?[0-9]+$"},)"
                                        R"("additionalProperties":{"type":"number","minimum":0}})";
  class_weight = config.optional(
      "class_weight", fmt::format(R"({{"anyOf":[{0},{{"type":"object","additionalProperties":{0}}}]}})", kClasses));
}

TotalLoss LossSettings::read(const std::vector<std::string>& outputs) const {
  TotalLoss total_loss{read_losses(*loss, outputs)};
  if (loss_weights && loss_weights->is_number()) {
    for (OutputLoss& each : total_loss.losses) each.weight = loss_weights->number();
  } else if (loss_weights) {
    for (const auto& [output, weight] : by_output(*loss_weights, outputs))
      loss_of(total_loss, output, weight).weight = weight.number();
  }
  if (!class_weight || class_weight->members().empty()) return total_loss;
  if (class_weight->members()[0].second.is_object()) {
    for (const auto& [output, weights] : by_output(*class_weight, outputs))
      loss_of(total_loss, output, weights).class_weight = read_class_weight(weights);
  } else if (total_loss.losses.size() == 1) {
    total_loss.losses[0].class_weight = read_class_weight(*class_weight);
  } else {
    class_weight->reject(fmt::format(R"(weights by output, as in {{"{}": {{"0": 1, "1": 9}}}})", outputs[0]));
  }
  return total_loss;
}

}  // namespace tapdbg
