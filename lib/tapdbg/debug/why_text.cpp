// A Provenance as a record, and for people.

#include <fmt/format.h>

#include <algorithm>

#include "tapdbg/base/text.h"
#include "tapdbg/debug/why.h"
#include "tapdbg/json/json_line.h"
#include "tapdbg/stream/record_text.h"
#include "tapdbg/terminal/explain.h"

namespace tapdbg {
namespace {

JsonLine& add_value(JsonLine& record, const Provenance::Value& value) {
  record.add("name", value.name)
      .add("index", value.index)
      .add_raw("value", number_json(value.value))
      .add("op", value.op);
  if (value.contribution) record.add_raw("contribution", number_json(*value.contribution));
  record.add_if_present("row", value.row);
  return value.source ? record.add("source", source_json(*value.source)) : record;
}

std::string equation(const Provenance::Value& value) {
  const std::string name = value.name.value_or(value.op == "read" ? "(stored data)" : "(random draw)");
  return fmt::format("{}{} = {}", name, value.index.empty() ? "" : to_string(value.index),
                     unquoted_number(value.value));
}

std::string operation_text(const Provenance& provenance) {
  const std::string& op = provenance.result.op;
  if (op == "variable") return "is a variable, as this step found it; an earlier step may have changed it";
  if (op == "read") return "was read from the data";
  if (op == "constant") return "is given";
  return fmt::format("comes from {}{}, in the {} pass", provenance.pass == Pass::backward ? "the gradient of " : "", op,
                     to_string(provenance.pass));
}

std::string inputs_heading(const Provenance& provenance) {
  if (!provenance.inputs[0].contribution) return "its inputs are:";
  return provenance.contributions_overlap ? "it is a sum, and each input has the total of the terms that it is in:"
                                          : "it is the sum of these terms, largest first:";
}

// A line for each term, with the factors of a product side by side.
std::vector<std::string> input_lines(const Provenance& provenance) {
  constexpr size_t kMostLines = 12;
  constexpr int kMostOnLine = 2;
  const std::vector<Provenance::Value>& inputs = provenance.inputs;
  std::vector<std::string> lines;
  size_t next = 0;
  while (next < inputs.size() && lines.size() < kMostLines) {
    const Provenance::Value& first = inputs[next++];
    std::string line = (first.contribution ? fmt::format("{:<+11.4g} ", *first.contribution) : "") + equation(first);
    for (int count = 1; count < kMostOnLine && next < inputs.size(); ++count)
      if (first.contribution && inputs[next].contribution == first.contribution && inputs[next].name != first.name)
        line += ",  " + equation(inputs[next++]);
    lines.push_back(line +
                    (first.row && !provenance.result.row ? "  (" + sample_text(first.row, first.source) + ")" : ""));
  }
  if (next < inputs.size()) lines.push_back(fmt::format("and {} more", inputs.size() - next));
  return lines;
}

}  // namespace

std::string provenance_record(const Provenance& provenance) {
  JsonLine record = begin_record("why", provenance.moment);
  add_value(record.add("pass", to_string(provenance.pass)), provenance.result);
  std::vector<JsonLine> inputs(provenance.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) add_value(inputs[i], provenance.inputs[i]);
  return add_code(record.add("inputs", inputs), provenance.code).str();
}

std::string provenance_text(const Provenance& provenance, const Screen& screen) {
  std::string text = screen.paint(Tint::bold, screen.safe(equation(provenance.result))) + "\n";
  const auto say = [&](const std::string& line) { text += screen.line("  " + screen.safe(line)); };
  say(operation_text(provenance));
  if (!provenance.excerpt.empty())
    for (const std::string& line : split_at(provenance.excerpt, '\n')) text += "  " + screen.safe(line) + "\n";
  if (provenance.code) say("at " + provenance.code->quoted());
  if (!provenance.inputs.empty()) say(inputs_heading(provenance));
  for (const std::string& line : input_lines(provenance)) say("  " + line);
  if (provenance.result.row) say("the sample is " + sample_text(provenance.result.row, provenance.result.source));
  return text;
}

}  // namespace tapdbg
