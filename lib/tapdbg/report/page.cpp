#include "tapdbg/report/page.h"

#include <stdexcept>

#include "tapdbg/base/embedded.h"

namespace tapdbg {

std::span<const EmbeddedFile> report_page_files();

namespace {

std::string_view page_file(std::string_view name) {
  for (const EmbeddedFile& file : report_page_files())
    if (file.name == name) return file.content;
  throw std::logic_error("the report's page has no file " + std::string(name));
}

}  // namespace

// In JSON a "<" can only be inside a string. Escaped, no name can end the script element that holds it.
std::string as_script_data(std::string_view json) {
  std::string data;
  for (const char& c : json) data += c == '<' ? "\\u003c" : std::string_view(&c, 1);
  return data;
}

// In report.html, {{NAME}} stands for the file of that name, and {{data}} for the data.
std::string page_around(std::string_view script_data) {
  std::string html;
  std::string_view rest = page_file("report.html");
  for (size_t open = 0; (open = rest.find("{{")) != std::string_view::npos;) {
    const size_t close = rest.find("}}", open);
    const std::string_view name = rest.substr(open + 2, close - open - 2);
    html += rest.substr(0, open);
    html += name == "data" ? script_data : page_file(name);
    rest.remove_prefix(close + 2);
  }
  return html.append(rest);
}

}  // namespace tapdbg
