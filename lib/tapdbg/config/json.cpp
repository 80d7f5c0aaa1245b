#include "tapdbg/config/json.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <vector>

#include "tapdbg/base/error.h"

namespace tapdbg {
namespace {

// The library's own wording, less its error code and position.
std::string_view reason_of(const Json::exception& error) {
  const std::string_view message = error.what();
  const size_t after_position = message.find(" - ");
  return message.substr(after_position != std::string_view::npos ? after_position + 3 : message.find(' ') + 1, 200);
}

// The library's own builder takes quadratic time over a long object, and over a long list when it is given checks.
class DocumentBuilder final : public Json::json_sax_t {
 public:
  DocumentBuilder(std::string_view text, std::string_view source, Json& document)
      : text_(text), source_(source), document_(document) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string& /*text*/) override { return add(value); }
  bool string(std::string& value) override { return add(without_nul(value)); }
  bool binary(Json::binary_t& /*bytes*/) override { return false; }
  bool start_object(size_t /*size*/) override { return open(Json::object()); }
  bool start_array(size_t /*size*/) override { return open(Json::array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(std::string& name) override {
    if (!open_.back().keys.insert(without_nul(name)).second)
      throw InputError("{}: the key {} is repeated; keep one", source_, Json(name).dump());
    open_.back().members().emplace_back(name, nullptr);
    return true;
  }

  bool parse_error(size_t bytes_read, const std::string& /*token*/, const Json::exception& error) override {
    const std::string_view before = text_.substr(0, std::max<size_t>(bytes_read, 1) - 1);
    const bool closes = text_.find_first_of("]}", before.size()) == before.size();
    const bool stray_comma = closes && before.substr(0, before.find_last_not_of(" \t\r\n") + 1).ends_with(',');
    throw InputError("{}:{}:{}: not valid JSON: {}", source_, std::ranges::count(before, '\n') + 1,
                     before.size() - before.rfind('\n'),
                     stray_comma ? "a comma follows the last item; remove it" : reason_of(error));
  }

 private:
  struct Container {
    std::unique_ptr<Json> value;
    std::set<std::string> keys;

    Json::object_t::Container& members() const { return value->get_ref<Json::object_t&>(); }
  };

  // A NUL would cut a path or a message short.
  const std::string& without_nul(const std::string& text) const {
    if (text.find('\0') != std::string::npos)
      throw InputError("{}: the text {:.80} has a NUL character; remove it", source_, Json(text).dump());
    return text;
  }

  bool add(Json value) {
    if (open_.empty()) {
      document_ = std::move(value);
    } else if (open_.back().value->is_array()) {
      open_.back().value->push_back(std::move(value));
    } else {
      open_.back().members().back().second = std::move(value);
    }
    return true;
  }

  bool open(Json empty) {
    if (open_.size() == kMaxConfigDepth)
      throw InputError("{}: is nested more deeply than the limit of {} levels", source_, kMaxConfigDepth);
    open_.emplace_back().value = std::make_unique<Json>(std::move(empty));
    return true;
  }

  bool close() {
    Json value = std::move(*open_.back().value);
    open_.pop_back();
    return add(std::move(value));
  }

  std::string_view text_;
  std::string_view source_;
  Json& document_;
  std::vector<Container> open_;
};

}  // namespace

Json parse_json(std::string_view text, std::string_view source) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    throw InputError("{}: is UTF-16; save it as UTF-8", source);
  Json document;
  DocumentBuilder builder(text, source, document);
  Json::sax_parse(text, &builder, Json::input_format_t::json, /*strict=*/true, /*ignore_comments=*/true);
  return document;
}

std::string json_of(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace tapdbg
