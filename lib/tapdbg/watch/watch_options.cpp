#include "tapdbg/watch/watch_options.h"

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"
#include "tapdbg/config/options.h"

namespace tapdbg {
namespace {

WatchRequest read_watch_object(Options& options) {
  WatchRequest request{options.text("expr", std::nullopt), options.key()};
  request.label = trim(options.text("name", ""));
  if (const auto every = options.optional(
          "every",
          R"({"anyOf":[{"enum":["step","epoch"]},{"type":"integer","minimum":1},{"type":"string","pattern":"^[1-9][0-9]*$"}]})"))
    request.every = every->is_number() ? Cadence{every->integer(1)} : Cadence::parse(every->text(), every->key());
  if (const auto show = options.optional(
          "show", R"({"type":["string","array"],"items":{"enum":["stats","values","hist","image"]}})")) {
    std::vector<std::string> parts;
    for (const Setting& part : show->one_or_more()) parts.push_back(part.text());
    request.show = parse_show(join(parts, ","), show->key());
  }
  return request;
}

}  // namespace

Cadence Cadence::parse(std::string_view text, std::string_view where) {
  if (text == "step") return {1};
  if (text == "epoch") return {0};
  if (const auto count = parse_count(text); count > 0) return {*count};
  throw InputError("{}: found '{}', expected step, epoch or a whole number from 1 to 2^63 - 1", where, text);
}

StepRange StepRange::parse(std::string_view text) {
  const size_t colon = text.find(':');
  const std::string_view from = trim(text.substr(0, colon));
  const std::string_view to = colon == std::string_view::npos ? from : trim(text.substr(colon + 1));
  const auto first = from.empty() ? StepRange().first : parse_count(from);
  const auto last = to.empty() ? StepRange().last : parse_count(to);
  if (text.empty() || !first || !last || *first > *last || *last == 0)
    throw InputError("--steps: found '{}', expected A:B with A no greater than B, as in 10:20, 10: or :20", text);
  return {std::max<int64_t>(1, *first), *last};
}

Show parse_show(std::string_view text, std::string_view where) {
  Show show{.stats = false, .values = false};
  for (const std::string& word : split_at(text, ',')) {
    const std::string_view part = trim(word);
    if (part == "stats") {
      show.stats = true;
    } else if (part == "values") {
      show.values = show.all_values = true;
    } else if (part == "hist") {
      show.hist = true;
    } else if (part == "image") {
      show.image = show.stats = true;  // A record has no picture, and would be empty.
    } else {
      throw InputError("{}: found '{}', expected stats, values, hist or image, with commas between", where, part);
    }
  }
  return show;
}

WatchRequest read_watch(const Setting& setting) {
  if (setting.is_text()) return {setting.text(), setting.key()};
  Options options(setting);
  WatchRequest request = read_watch_object(options);
  options.finish();
  return request;
}

std::string watch_schema() {
  return fmt::format(R"({{"anyOf":[{{"type":"string"}},{}]}})", Options::describe(read_watch_object));
}

}  // namespace tapdbg
