#include "tapdbg/terminal/screen.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "tapdbg/base/log.h"
#include "tapdbg/base/text.h"

namespace tapdbg {
namespace {

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool locale_has_utf8() {
  for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    const std::string locale = lower_case(variable(name));
    if (!locale.empty()) return locale.find("utf-8") != std::string::npos || locale.find("utf8") != std::string::npos;
  }
  return false;
}

// Of one character of two bytes or more.
int character_width(std::string_view character) {
  utf8proc_int32_t code = 0;
  utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(character.data()), std::ssize(character), &code);
  return utf8proc_charwidth(code);
}

void write_stderr(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

// Drawn with spaces and carriage returns alone, which every terminal knows.
struct StatusLine {
  void draw() {
    const int width = display_width(text);
    if (width > 0 || drawn > 0) write_stderr(text + std::string(std::max(0, drawn - width), ' ') + "\r");
    drawn = width;
  }

  void erase() {
    if (drawn > 0) write_stderr(std::string(drawn, ' ') + "\r");
    drawn = 0;
  }

  std::mutex mutex;
  std::string text;
  int drawn = 0;
  bool given_up = false;
  bool logging_hook_set = false;
};

StatusLine& status_line() {
  static StatusLine line;
  return line;
}

}  // namespace

Screen Screen::of(int descriptor) {
  Screen screen;
  screen.terminal = isatty(descriptor) == 1;
  screen.redraws = screen.terminal && variable("TERM") != "dumb";
  screen.color = screen.redraws && variable("NO_COLOR").empty();
  screen.true_color = variable("COLORTERM") == "truecolor" || variable("COLORTERM") == "24bit";
  screen.unicode = locale_has_utf8();
  winsize size{};
  if (screen.terminal && ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) {
    screen.width = size.ws_col;
  } else if (const auto columns = std::strtol(variable("COLUMNS").data(), nullptr, 10); columns > 0) {
    screen.width = static_cast<int>(std::min(columns, 10000L));
  }
  return screen;
}

std::string Screen::paint(Tint tint, std::string_view text) const {
  constexpr std::array kCodes{"1", "2", "31", "33", "36"};
  if (!color || text.empty()) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", kCodes.at(static_cast<size_t>(tint)), text);
}

std::string Screen::safe(std::string_view text) const {
  std::string shown;
  for (const char c : printable(text)) {
    const auto byte = static_cast<unsigned char>(c);
    shown += c == '\n' || (byte >= 0x80 && !unicode) ? fmt::format("\\x{:02x}", byte) : std::string(1, c);
  }
  return shown;
}

std::string Screen::shorten(std::string_view text, int columns) const {
  if (display_width(text) <= columns) return std::string(text);
  const std::string_view ellipsis = unicode ? "…" : std::string_view("...").substr(0, std::max(columns, 0));
  size_t end = 0;
  for (int used = display_width(ellipsis);;) {
    const size_t length = std::max<size_t>(1, utf8_length(text.substr(end)));
    used += display_width(text.substr(end, length));
    if (used > columns || end == text.size()) break;
    end += length;
  }
  return std::string(text.substr(0, end)).append(ellipsis);
}

std::string Screen::line(std::string_view text) const {
  if (!terminal || display_width(text) <= width) return std::string(text) + "\n";
  const std::string indent(std::min(text.find_first_not_of(' '), text.size()) + 2, ' ');
  std::string lines;
  for (int used = 0; !text.empty();) {
    std::string_view word = text.substr(0, text.find(' ', text.find_first_not_of(' ')));  // With the spaces before it.
    text.remove_prefix(word.size());
    if (used > 0 && used + display_width(word) > width) {
      lines.append("\n").append(indent);
      used = static_cast<int>(indent.size());
      word = trim(word);
    }
    lines += word;
    used += display_width(word);
  }
  return lines + "\n";
}

int display_width(std::string_view text) {
  int width = 0;
  while (!text.empty()) {
    size_t length = std::max<size_t>(1, utf8_length(text));
    if (text[0] == '\x1b') {
      length = std::min(text.find('m'), text.size() - 1) + 1;
    } else {
      width += length == 1 ? 1 : character_width(text.substr(0, length));
    }
    text.remove_prefix(length);
  }
  return width;
}

void show_status_line(std::string text) {
  StatusLine& line = status_line();
  const std::scoped_lock lock(line.mutex);
  if (line.given_up) return;
  if (!std::exchange(line.logging_hook_set, true)) set_before_logging([] { show_status_line({}); });
  line.text = std::move(text);
  line.draw();
}

void give_up_status_line() {
  StatusLine& line = status_line();
  const std::scoped_lock lock(line.mutex);
  line.text.clear();
  line.erase();
  line.given_up = true;
}

void above_status_line(const std::function<void()>& print) {
  StatusLine& line = status_line();
  const std::scoped_lock lock(line.mutex);
  line.erase();
  print();
  line.draw();
}

void write_to_standard_error(std::string_view text) {
  above_status_line([text] { write_stderr(text); });
}

}  // namespace tapdbg
