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

}  // namespace

Json parse_json(std::string_view text, std::string_view source) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    throw InputError("{}: is UTF-16; save it as UTF-8", source);
  std::vector<std::set<std::string>> open_objects;
  const auto check = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth > static_cast<int>(kMaxConfigDepth))
      throw InputError("{}: is nested more deeply than the limit of {} levels", source, kMaxConfigDepth);
    if (event == Json::parse_event_t::object_start) open_objects.emplace_back();
    if (event == Json::parse_event_t::object_end) open_objects.pop_back();
    if (event == Json::parse_event_t::key && !open_objects.back().insert(parsed.get<std::string>()).second)
      throw InputError("{}: the key {} is repeated; keep one", source, parsed.dump());
    return true;
  };
  try {
    return Json::parse(text, check, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::parse_error& error) {
    const std::string_view before = text.substr(0, std::max<size_t>(error.byte, 1) - 1);
    const size_t column = before.size() - before.rfind('\n');
    throw InputError("{}:{}:{}: not valid JSON: {}", source, std::ranges::count(before, '\n') + 1, column,
                     reason_of(error));
  } catch (const Json::exception& error) {
    throw InputError("{}: not valid JSON: {}", source, reason_of(error));
  }
}

}  // namespace tapdbg
