#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tapdbg/debug/console.h"
#include "tapdbg/debug/session.h"

namespace tapdbg {

// What the prompt's commands work on.
struct Debugger {
  Session session;
  Console console;
  std::vector<std::string> inputs;  // Files that `save` must not overwrite.
  bool quitting = false;
};

// One command of the prompt.
struct Verb {
  std::string_view name;
  std::string_view arguments;  // In brackets if they may be left out.
  std::vector<std::string_view> short_forms;
  std::string_view help;
  void (*run)(Debugger&, const std::string& argument);
  bool repeats = false;  // An empty line at the prompt does it again.
};

std::span<const Verb> all_verbs();
// By its name, a short form, or else the beginning of its name.
std::vector<const Verb*> verbs_for(std::string_view word);
// The only one of those. Its error suggests `other_words` too.
const Verb& find_verb(std::string_view word, std::vector<std::string> other_words = {});

// Says where the session is, and shows the watches there.
void show_place(Debugger& debugger);

}  // namespace tapdbg
