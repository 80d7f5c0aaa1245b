#include "tapdbg/diff/verdict.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tapdbg/base/text.h"
#include "tapdbg/json/json_line.h"

namespace tapdbg {
namespace {

JsonLine& add_least(JsonLine& record, const LeastTolerance& least) {
  const auto if_any = [](double number) { return std::isfinite(number) ? std::optional(number) : std::nullopt; };
  return record.add("rtol", if_any(least.rtol)).add("atol", if_any(least.atol));
}

std::optional<std::string> unless_empty(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

JsonLine place_json(const Place& place) {
  JsonLine object;
  object.add_if_present("name", unless_empty(place.name)).add_if_present("op", unless_empty(place.op));
  if (place.code) object.add("code", JsonLine().add("file", place.code->file).add("line", place.code->line));
  return object;
}

std::string divergence_record(const Divergence& divergence, const Comparison& comparison) {
  const auto& [moment, order, name, mismatch] = divergence;
  JsonLine record("divergence");
  record.add("phase", to_string(moment.phase)).add("step", moment.step);
  if (moment.batch > 0) record.add("batch", moment.batch);
  record.add("name", name).add_if_present("index", mismatch.index).add_raw("a", mismatch.a).add_raw("b", mismatch.b);
  if (mismatch.reason != "value") record.add("reason", mismatch.reason);
  record.add_if_present("stat", mismatch.stat);
  if (const auto places = comparison.places.find(name); places != comparison.places.end())
    record.add("in_a", place_json(places->second[0])).add("in_b", place_json(places->second[1]));
  return record.str();
}

// Three digits, rounded up so that it passes too.
std::string short_tolerance(double least) {
  if (!std::isfinite(least)) return "none";
  std::string text = fmt::format("{:.3g}", least);
  for (double above = least; std::strtod(text.c_str(), nullptr) < least; above *= 1.001)
    text = fmt::format("{:.3g}", above);
  return text;
}

std::string advice(const LeastTolerance& least) {
  if (!std::isfinite(least.atol)) return "no tolerance would pass";
  const std::string relative = std::isfinite(least.rtol) ? "--rtol " + short_tolerance(least.rtol) + ", or " : "";
  return fmt::format("the least tolerance that passes is {}--atol {}", relative, short_tolerance(least.atol));
}

std::string sentence(const Divergence& divergence) {
  const auto& [moment, order, name, mismatch] = divergence;
  const auto spoken = [](std::string json) {
    std::erase(json, '"');
    return json == "null" ? "absent" : json;
  };
  std::string when = fmt::format("step {}", moment.step);
  if (moment.phase != Phase::train) when += fmt::format(", {}", to_string(moment.phase));
  if (moment.batch > 0) when += fmt::format(" batch {}", moment.batch);
  std::string what = name + (mismatch.index && !mismatch.index->empty() ? to_string(*mismatch.index) : "");
  if (mismatch.stat) what = fmt::format("the {} of {}", *mismatch.stat, name);
  if (mismatch.reason == "shape" || mismatch.reason == "dtype")
    what = fmt::format("the {} of {}", mismatch.reason, name);
  if (mismatch.reason == "ending") what = "the ending on " + name;
  if (mismatch.reason == "length") what = "the last step";
  return fmt::format("{}: {} is {} in A and {} in B", when, what, spoken(mismatch.a), spoken(mismatch.b));
}

std::string counts_text(const NameSummary& summary, bool compact = false) {
  std::string text = fmt::format("{} of {}{}", summary.differing, summary.compared, compact ? "" : " differ");
  for (const size_t side : {0, 1})
    if (summary.only_in.at(side) > 0)
      text += fmt::format(", {} only in {}", summary.only_in.at(side), side == 0 ? "A" : "B");
  return text;
}

std::string summary_table(const Comparison& comparison, const Screen& screen, bool compact = false) {
  std::vector<std::array<std::string, 5>> rows{{"name", "from step", "least rtol", "least atol", "records"}};
  if (compact) rows[0] = {"name", "from", "rtol", "atol", "differ"};
  for (const NameSummary& summary : comparison.names())
    rows.push_back({screen.safe(summary.name), summary.first ? std::to_string(summary.first->moment.step) : "",
                    short_tolerance(summary.least.rtol), short_tolerance(summary.least.atol),
                    counts_text(summary, compact)});
  std::array<int, 5> widths{};
  for (const auto& row : rows)
    for (size_t i = 0; i < row.size(); ++i) widths.at(i) = std::max(widths.at(i), display_width(row.at(i)));
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i + 1 < row.size(); ++i)
      line += row.at(i) + std::string(widths.at(i) + 2 - display_width(row.at(i)), ' ');
    line += row.back();
    if (!compact && screen.terminal && display_width(line) > screen.width)
      return summary_table(comparison, screen, true);
    text += (row[1].empty() ? screen.paint(Tint::faint, line) : line) + "\n";
  }
  return text;
}

std::string settings_text(const std::vector<ChangedSetting>& settings, const Screen& screen) {
  constexpr size_t kMostShown = 20;
  constexpr int kWidestValue = 100;
  const auto shown = [&](const std::string& json) {
    return json == "null" ? "absent" : screen.shorten(screen.safe(json), kWidestValue);
  };
  std::string text = settings.empty() ? "" : "the configs differ:\n";
  for (const auto& [key, values] : std::span(settings).first(std::min(settings.size(), kMostShown)))
    text +=
        screen.line(fmt::format("  {} is {} in A and {} in B", screen.safe(key), shown(values[0]), shown(values[1])));
  if (settings.size() > kMostShown) text += fmt::format("  and at {} more keys\n", settings.size() - kMostShown);
  return text;
}

std::string pairs_table(const std::vector<Sides<std::string>>& pairs, const Screen& screen) {
  if (pairs.empty()) return "";
  const auto shown = [&](const std::string& name) { return name.empty() ? "(none)" : screen.safe(name); };
  int width = display_width("in A");
  for (const auto& [a, b] : pairs) width = std::max(width, display_width(shown(a)));
  const auto row = [&](const std::string& a, const std::string& b) {
    return a + std::string(width + 2 - display_width(a), ' ') + b;
  };
  std::string text = row("in A", "in B") + "\n";
  for (const auto& [a, b] : pairs)
    text += screen.paint(a.empty() || b.empty() ? Tint::yellow : Tint::faint, row(shown(a), shown(b))) + "\n";
  return text + "\n";
}

// A line for each side, if they were aligned.
std::string places_text(const Comparison& comparison, const std::string& name, const Screen& screen) {
  const auto places = comparison.places.find(name);
  std::string text;
  for (size_t side = 0; side < 2 && places != comparison.places.end(); ++side) {
    const auto& [own_name, op, code, optimizer] = places->second.at(side);
    std::vector<std::string> parts{own_name, op.empty() ? "" : "from " + op, optimizer.empty() ? "" : "by " + optimizer,
                                   code ? "at " + code->quoted() : ""};
    std::erase(parts, "");
    if (!parts.empty())
      text += screen.line(fmt::format("  {}: {}", side == 0 ? 'A' : 'B', screen.safe(join(parts, " "))));
  }
  return text;
}

// XML has no way at all to write most control characters, or U+FFFE and U+FFFF.
std::string xml_text(std::string_view raw) {
  const std::string text = printable(raw);
  std::string xml;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.compare(i, 3, "\xef\xbf\xbe") == 0 || text.compare(i, 3, "\xef\xbf\xbf") == 0) {
      xml += "&#xfffd;";
      i += 2;
    } else if (std::string_view("<>&\"'\n").find(text[i]) != std::string_view::npos) {
      xml += fmt::format("&#{};", static_cast<int>(text[i]));
    } else {
      xml += text[i];
    }
  }
  return xml;
}

std::string junit_case(std::string_view suite, std::string_view name, std::string_view body) {
  return fmt::format("    <testcase classname=\"{}\" name=\"{}\">{}</testcase>\n", xml_text(suite), xml_text(name),
                     body);
}

std::string junit_document(std::string_view suite, size_t tests, size_t failures, size_t errors,
                           std::string_view cases) {
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {0}>\n  <testsuite name=\"{1}\" {0}>\n{2}  "
      "</testsuite>\n</testsuites>\n",
      fmt::format(R"(tests="{}" failures="{}" errors="{}")", tests, failures, errors), xml_text(suite), cases);
}

}  // namespace

std::string verdict_records(const Comparison& comparison) {
  const Divergence* first = comparison.first_divergence();
  std::string text = first != nullptr ? divergence_record(*first, comparison) : "";
  for (const NameSummary& summary : comparison.names()) {
    JsonLine record("summary");
    record.add("name", summary.name).add("compared", summary.compared).add("differing", summary.differing);
    record.add("only_in_a", summary.only_in[0]).add("only_in_b", summary.only_in[1]);
    record.add("first_step", summary.first ? std::optional(summary.first->moment.step) : std::nullopt);
    text += add_least(record, summary.least).str();
  }
  for (const auto& [key, values] : comparison.settings)
    text += JsonLine("setting").add("key", key).add_raw("a", values[0]).add_raw("b", values[1]).str();
  for (const auto& [a, b] : comparison.pairs)
    text += JsonLine("pair").add("a", unless_empty(a)).add("b", unless_empty(b)).str();
  JsonLine record("tolerance");
  return text + add_least(record, comparison.least_tolerance()).str();
}

// The verdict comes last, where a long table cannot push it off the screen.
std::string verdict_text(const Comparison& comparison, const Screen& screen) {
  const Divergence* first = comparison.first_divergence();
  const LeastTolerance least = comparison.least_tolerance();
  const std::string table = pairs_table(comparison.pairs, screen) + summary_table(comparison, screen) + "\n" +
                            settings_text(comparison.settings, screen);
  if (first != nullptr)
    return table + screen.line(screen.paint(Tint::red, "first divergence at") + " " + screen.safe(sentence(*first))) +
           places_text(comparison, first->name, screen) + screen.line(advice(least));
  if (least.atol > 0) return table + screen.line("A and B are within tolerance; " + advice(least));
  return table + (comparison.pairs.empty() ? "A and B are the same\n" : "A and B are the same, but for rounding\n");
}

std::string verdict_junit(const Comparison& comparison, std::string_view suite) {
  std::string cases;
  size_t failures = 0;
  for (const NameSummary& summary : comparison.names()) {
    std::string failure;
    if (summary.first) {
      ++failures;
      failure =
          fmt::format(R"(<failure type="{0}" message="{1}">{1}&#10;{2}; {3}</failure>)", summary.first->mismatch.reason,
                      xml_text(sentence(*summary.first)), counts_text(summary), advice(summary.least));
    }
    cases += junit_case(suite, summary.name, failure);
  }
  return junit_document(suite, comparison.names().size(), failures, 0, cases);
}

std::string error_junit(std::string_view message, std::string_view suite) {
  return junit_document(suite, 1, 0, 1,
                        junit_case(suite, "diff", fmt::format(R"(<error message="{}"/>)", xml_text(message))));
}

}  // namespace tapdbg
