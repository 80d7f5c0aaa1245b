#include "tapdbg/record/manifest.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "tapdbg/base/error.h"
#include "tapdbg/base/hash.h"
#include "tapdbg/base/text.h"
#include "tapdbg/config/options.h"
#include "tapdbg/record/encoding.h"

namespace tapdbg {
namespace {

constexpr int64_t kMostSteps = int64_t{1} << 59;

std::vector<std::string> ending_names() { return {"open", "interrupted", "stopped", "nonfinite", "finished"}; }

std::string to_hex(uint64_t number) { return fmt::format("{:016x}", number); }

uint64_t from_hex(const std::string& text) {
  uint64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number, 16);
  return number;
}

// The last member of the object, which holds the hash of the text before it.
std::string checksum_lines(std::string_view before) {
  return fmt::format(",\n  \"checksum\": \"{}\"\n}}\n", to_hex(hash_text(before)));
}

void check_version(const Json& document, const char* key, int64_t latest, const std::string& file) {
  if (!document.contains(key) || !document[key].is_number_integer() || document[key] < 1)
    reject_damaged(file, fmt::format("it has no {} version", key));
  if (document[key] > latest)
    throw InputError("{}: is incompatible: it has {} version {}, and this tapdbg knows those up to {}; upgrade tapdbg",
                     file, key, document[key].dump(), latest);
}

// Values are kept as text, since JSON has no NaN.
Json failed_check_json(const FailedCheck& check) {
  Json values = Json::object();
  for (const auto& [name, value] : check.values) values[name] = fmt::format("{}", value);
  return {{"type", check.kind == FailedCheck::Kind::breakpoint ? "break" : "assert"},
          {"phase", to_string(check.moment.phase)},
          {"batch", check.moment.batch},
          {"epoch", check.moment.epoch},
          {"step", check.moment.step},
          {"expr", printable(check.expression)},
          {"index", check.index},
          {"values", std::move(values)}};
}

FailedCheck read_failed_check(const Setting& setting) {
  Options options(setting);
  const bool is_break = options.optional_choice("type", {"break", "assert"}) == "break";
  const std::optional<std::string> phase = options.optional_choice("phase", {"train", "validation", "probe"});
  FailedCheck check{is_break ? FailedCheck::Kind::breakpoint : FailedCheck::Kind::assertion,
                    {phase == "probe"        ? Phase::probe
                     : phase == "validation" ? Phase::validation
                                             : Phase::train,
                     options.integer("epoch", 0, 0), options.integer("step", 0, 0), options.integer("batch", 0, 0)},
                    options.text("expr", "")};
  for (const Setting& position : options.required("index", "{}", "[]").items())
    check.index.push_back(position.integer(0));
  for (const auto& [name, value] : options.required("values", "{}", "{}").members())
    check.values.emplace_back(name, std::strtod(value.text().c_str(), nullptr));
  return check;
}

Manifest read_members(const Setting& root) {
  Options options(root);
  const auto member = [&](std::string_view name) { return options.required(name, "{}", "..."); };
  Manifest manifest{.config = Config(member("config").json().dump(), "config", "", {member("numerics").integer(1)}),
                    .id = from_hex(member("id").text()),
                    .origin = options.text("origin", ""),
                    .first_step = member("first_step").integer(1, kMostSteps),
                    .stop_on_nonfinite = member("on_nonfinite").choice({"stop", "continue"}) == "stop"};
  manifest.last_step = member("last_step").integer(manifest.first_step - 1, kMostSteps);
  if (const auto limit = options.optional("max_steps", "{}")) manifest.max_steps = limit->integer(0);
  const std::vector<std::string> endings = ending_names();
  manifest.ending = static_cast<Ending>(std::ranges::find(endings, member("ending").choice(endings)) - endings.begin());
  if (const auto check = options.optional("failed_check", "{}")) manifest.failed_check = read_failed_check(*check);
  for (const Setting& function : member("functions").items()) manifest.functions.push_back(function.text());
  for (const Setting& entry : member("data").items()) {
    Options file(entry);
    manifest.data.push_back(
        {file.text("path", ""), static_cast<uint64_t>(file.integer("size", 0, 0)), from_hex(file.text("hash", ""))});
  }
  return manifest;
}

}  // namespace

std::string encode_manifest(const Manifest& manifest) {
  Json data = Json::array();
  for (const Fingerprint& file : manifest.data)
    data.push_back({{"path", file.path}, {"size", file.size}, {"hash", to_hex(file.hash)}});
  Json document{{"format", kFormatVersion},
                {"numerics", manifest.config.numerics().version},
                {"id", to_hex(manifest.id)},
                {"first_step", manifest.first_step},
                {"last_step", manifest.last_step},
                {"ending", ending_names().at(static_cast<size_t>(manifest.ending))},
                {"max_steps", manifest.max_steps ? Json(*manifest.max_steps) : Json()},
                {"on_nonfinite", manifest.stop_on_nonfinite ? "stop" : "continue"},
                {"functions", manifest.functions},
                {"origin", manifest.origin},
                {"data", std::move(data)},
                {"config", manifest.config.root().json()}};
  if (manifest.failed_check) document["failed_check"] = failed_check_json(*manifest.failed_check);
  try {
    std::string text = document.dump(2);
    text.resize(text.rfind('\n'));
    return text + checksum_lines(text);
  } catch (const Json::type_error&) {
    throw InputError("--record: a path or a setting is not UTF-8, which a recording cannot hold; rename it");
  }
}

Manifest decode_manifest(std::string_view text, const std::string& file) {
  const auto described_as_damage = [&](const auto& read) {
    try {
      return read();
    } catch (const InputError& error) {
      reject_damaged(file, error.what());
    }
  };
  const auto document = std::make_shared<const Json>(described_as_damage([&] { return parse_json(text, "its text"); }));
  check_version(*document, "format", kFormatVersion, file);
  check_version(*document, "numerics", Numerics::kLatest, file);
  const std::string_view before = text.substr(0, text.size() - std::min(text.size(), checksum_lines("").size()));
  if (text.substr(before.size()) != checksum_lines(before))
    reject_damaged(file, "its content does not match its checksum");
  return described_as_damage([&] { return read_members({document, ""}); });
}

}  // namespace tapdbg
