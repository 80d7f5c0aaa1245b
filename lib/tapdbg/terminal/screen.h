#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace tapdbg {

enum class Tint { bold, faint, red, yellow, cyan };

// What the far end of a descriptor can show.
struct Screen {
  // Looks at the descriptor, NO_COLOR, TERM, COLORTERM, COLUMNS and the locale's variables.
  static Screen of(int descriptor);

  bool terminal = false;
  bool redraws = false;  // A line can be written over.
  bool color = false;
  bool true_color = false;  // It has more than 256.
  bool unicode = false;
  int width = 80;

  std::string paint(Tint tint, std::string_view text) const;
  // Text from a user's file on one line, unable to drive the terminal, and ASCII unless the screen has more.
  std::string safe(std::string_view text) const;
  // Cuts safe text to `columns`, with an ellipsis.
  std::string shorten(std::string_view text, int columns) const;
  // Ends a line of safe text. On a terminal that is too narrow for it, it is broken between words, and the rest
  // indented.
  std::string line(std::string_view text) const;
};

// Columns that text takes up. Colour codes take none, and East Asian characters two.
int display_width(std::string_view text);

// The status line is the last line of a terminal on standard error. Log messages and above_status_line() push it down.
// Empty text removes it.
void show_status_line(std::string text);
// For good: another program prints to the same screen, at moments that we cannot know.
void give_up_status_line();
void above_status_line(const std::function<void()>& print);
void write_to_standard_error(std::string_view text);

}  // namespace tapdbg
