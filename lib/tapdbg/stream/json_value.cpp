#include "tapdbg/stream/json_value.h"

#include <fast_float/fast_float.h>
#include <simdjson.h>

#include <algorithm>
#include <cmath>
#include <new>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"

namespace tapdbg {
namespace {

namespace ondemand = simdjson::ondemand;

// One pass of simdjson over a text. It needs room after the text, so it works on a copy. A thread makes one pass at a
// time, and keeps the memory for the next.
class JsonPass {
 public:
  explicit JsonPass(std::string_view json) : json_(json) {
    copy_.assign(json).append(simdjson::SIMDJSON_PADDING, ' ');
    document = checked(parser_.iterate(copy_.data(), json.size(), copy_.size()));
  }

  template <typename Value>
  Value checked(simdjson::simdjson_result<Value> result) const {
    Value value;
    const simdjson::error_code error = std::move(result).get(value);
    if (error == simdjson::MEMALLOC) throw std::bad_alloc();
    if (error != simdjson::SUCCESS) JsonValue(json_).reject(fmt::format("JSON ({})", simdjson::error_message(error)));
    return value;
  }

  // Passes over a value, and gives its place in the original text.
  JsonValue skip(ondemand::value value) const {
    std::string_view raw = value.raw_json_token();
    if (raw.starts_with('[')) {
      raw = checked(checked(value.get_array()).raw_json());
    } else if (raw.starts_with('{')) {
      raw = checked(checked(value.get_object()).raw_json());
    }
    return JsonValue(json_.substr(raw.data() - copy_.data(), raw.size()));
  }

  void visit_elements(ondemand::value value, std::span<const int64_t> shape,
                      const std::function<void(JsonValue)>& visit) const {
    if (shape.empty()) return visit(skip(value));
    if (!value.raw_json_token().starts_with('[')) skip(value).reject("a list");
    int64_t count = 0;
    for (auto item : checked(value.get_array())) {
      visit_elements(checked(item), shape.subspan(1), visit);
      ++count;
    }
    if (count != shape[0]) throw InputError("found a list of {}; expected {}, as the shape says", count, shape[0]);
  }

  void expect_end() {
    const char* rest = nullptr;
    if (document.current_location().get(rest) == simdjson::SUCCESS)
      JsonValue(json_.substr(rest - copy_.data())).reject("nothing more");
  }

  ondemand::document document;

 private:
  static inline thread_local ondemand::parser parser_{simdjson::SIMDJSON_MAXSIZE_BYTES};
  static inline thread_local std::string copy_;
  std::string_view json_;
};

}  // namespace

JsonValue::JsonValue(std::string_view json) : json_(json) {
  // Most values have no spaces around them, and trim() is slow beside reading a number.
  if (!json.empty() && (json.front() <= ' ' || json.back() <= ' ')) json_ = trim(json);
}

void JsonValue::reject(std::string_view expected) const {
  constexpr size_t kQuoted = 24;
  throw InputError("found '{}{}'; expected {}", json_.substr(0, kQuoted), json_.size() > kQuoted ? "..." : "",
                   expected);
}

std::string JsonValue::text() const {
  if (!is_text()) reject("text in quotes");
  // A record has several short words, and a pass for each would cost more than the record's own.
  const std::string_view inner = json_.substr(1, json_.size() - 2);
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '\\' && c != '"'; };
  if (json_.size() > 1 && json_.back() == '"' && std::ranges::all_of(inner, is_plain)) return std::string(inner);
  JsonPass pass(json_);
  return std::string(pass.checked(pass.document.get_string()));
}

int64_t JsonValue::integer() const {
  if (const auto value = parse_integer(json_)) return *value;
  reject("a whole number");
}

bool JsonValue::boolean() const {
  if (json_ != "true" && json_ != "false") reject("true or false");
  return json_ == "true";
}

template <typename Real>
Real JsonValue::real() const {
  const std::string_view digits = is_text() ? json_.substr(1, json_.size() - 2) : json_;
  Real value = 0;
  const auto [stop, error] = fast_float::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error != std::errc() || stop != digits.data() + digits.size() || (is_text() && std::isfinite(value)))
    reject("a number");
  return value;
}

float JsonValue::real32() const { return real<float>(); }
double JsonValue::real64() const { return real<double>(); }

std::vector<JsonValue> JsonValue::items() const {
  if (!is_list()) reject("a list");
  JsonPass pass(json_);
  std::vector<JsonValue> all;
  for (auto item : pass.checked(pass.document.get_array())) all.push_back(pass.skip(pass.checked(item)));
  return all;
}

std::vector<std::pair<std::string, JsonValue>> JsonValue::fields() const {
  if (!is_object()) reject("an object");
  JsonPass pass(json_);
  std::vector<std::pair<std::string, JsonValue>> all;
  all.reserve(12);
  for (auto item : pass.checked(pass.document.get_object())) {
    ondemand::field field = pass.checked(item);
    const std::string_view key = pass.checked(field.unescaped_key());
    all.emplace_back(key, pass.skip(field.value()));
  }
  pass.expect_end();
  return all;
}

void JsonValue::each_element(std::span<const int64_t> shape, const std::function<void(JsonValue)>& visit) const {
  if (shape.empty()) return visit(*this);
  if (!is_list()) reject("a list");
  JsonPass pass(json_);
  pass.visit_elements(pass.checked(pass.document.get_value()), shape, visit);
}

}  // namespace tapdbg
