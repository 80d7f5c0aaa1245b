#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tapdbg {

// Reads lines from the terminal with libedit: editing, a history that outlasts the program, and completion.
class LineEditor {
 public:
  // Given the line up to the word that Tab was pressed in, all the words that may stand there.
  using Words = std::function<std::vector<std::string>(std::string_view before)>;

  LineEditor(std::string prompt, Words words);
  ~LineEditor();

  // Nothing at the end of the input. Throws Interrupted for a signal, and the line so far is dropped.
  std::optional<std::string> read();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tapdbg
