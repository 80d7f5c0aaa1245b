#include "tapdbg/debug/line_editor.h"

#include <histedit.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <clocale>
#include <cstdlib>

#include "tapdbg/base/error.h"
#include "tapdbg/base/interrupt.h"
#include "tapdbg/base/text.h"
#include "tapdbg/terminal/screen.h"

namespace tapdbg {
namespace {

constexpr int kLinesOfHistory = 1000;

// Makes its folder. Empty if there is no home; a history that cannot be kept is no reason to complain.
std::string history_path() {
  const char* state = std::getenv("XDG_STATE_HOME");
  const char* home = std::getenv("HOME");
  const bool has_state = state != nullptr && *state == '/';
  if (!has_state && (home == nullptr || *home != '/')) return "";
  std::string path = (has_state ? state : std::string(home) + "/.local/state") + "/tapdbg/history";
  for (size_t slash = 0; (slash = path.find('/', slash + 1)) != std::string::npos;)
    mkdir(path.substr(0, slash).c_str(), S_IRWXU);
  return path;
}

std::string in_columns(const std::vector<std::string>& words, const Screen& screen) {
  int width = 0;
  for (const std::string& word : words) width = std::max(width, display_width(screen.safe(word)) + 2);
  const size_t columns = std::max(1, screen.width / width);
  std::string text;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string word = screen.safe(words[i]);
    const bool ends_line = (i + 1) % columns == 0 || i + 1 == words.size();
    text += word + (ends_line ? "\n" : std::string(width - display_width(word), ' '));
  }
  return text;
}

}  // namespace

struct LineEditor::State {
  static State& of(EditLine* editor) {
    void* state = nullptr;
    el_get(editor, EL_CLIENTDATA, &state);
    return *static_cast<State*>(state);
  }
  static char* give_prompt(EditLine* editor) { return of(editor).prompt.data(); }

  // Nothing may be thrown through libedit's C.
  static unsigned char on_tab(EditLine* editor, int) {
    try {
      return of(editor).complete();
    } catch (...) {
      return CC_ERROR;
    }
  }

  // Types what all the candidates have in common, or if that is nothing, lists them.
  unsigned char complete() const {
    const LineInfo* line = el_line(editor);
    const std::string typed(line->buffer, line->cursor);
    const size_t first_word = std::min(typed.find_first_not_of(' '), typed.size());
    const size_t start = typed.find(' ', first_word) == std::string::npos
                             ? first_word
                             : typed.find_last_of(" ()[],+-*/%@<>=!&|:'\"") + 1;
    const std::string word = typed.substr(start);
    std::vector<std::string> candidates = words(std::string_view(typed).substr(0, start));
    std::erase_if(candidates, [&](const std::string& candidate) { return !candidate.starts_with(word); });
    if (candidates.empty()) return CC_ERROR;
    std::ranges::sort(candidates);
    const std::string& first = candidates.front();
    const std::string shared(first.begin(), std::ranges::mismatch(first, candidates.back()).in1);
    if (shared.size() > word.size()) return el_insertstr(editor, &shared[word.size()]) == 0 ? CC_REFRESH : CC_ERROR;
    if (candidates.size() == 1) return CC_NORM;
    std::fputs(("\n" + in_columns(candidates, Screen::of(fileno(screen)))).c_str(), screen);
    return CC_REDISPLAY;
  }

  std::string prompt;
  Words words;
  std::string path = history_path();
  FILE* screen = isatty(STDOUT_FILENO) == 1 ? stdout : stderr;
  EditLine* editor = nullptr;
  ::History* past = nullptr;
  HistEvent event{};
};

LineEditor::LineEditor(std::string prompt, Words words)
    : state_(std::make_unique<State>(State{std::move(prompt), std::move(words)})) {
  std::setlocale(LC_CTYPE, "");  // Or libedit drops all that is not ASCII.
  State& state = *state_;
  state.editor = el_init("tapdbg", stdin, state.screen, stderr);
  state.past = history_init();
  if (state.editor == nullptr || state.past == nullptr) throw EnvironmentError("the line editor could not start");
  history(state.past, &state.event, H_SETSIZE, kLinesOfHistory);
  history(state.past, &state.event, H_SETUNIQUE, 1);
  history(state.past, &state.event, H_LOAD, state.path.c_str());
  el_set(state.editor, EL_CLIENTDATA, &state);
  el_set(state.editor, EL_PROMPT, State::give_prompt);
  el_set(state.editor, EL_EDITOR, "emacs");
  el_set(state.editor, EL_SIGNAL, 1);
  el_set(state.editor, EL_HIST, history, state.past);
  el_set(state.editor, EL_ADDFN, "complete", "Complete a command or a name", State::on_tab);
  el_set(state.editor, EL_BIND, "^I", "complete", nullptr);
  el_set(state.editor, EL_BIND, "^R", "em-inc-search-prev", nullptr);
  el_set(state.editor, EL_BIND, "^W", "ed-delete-prev-word", nullptr);
  el_set(state.editor, EL_BIND, "\\e[3~", "ed-delete-next-char", nullptr);
  el_source(state.editor, nullptr);  // ~/.editrc
}

LineEditor::~LineEditor() {
  el_end(state_->editor);
  history_end(state_->past);
}

std::optional<std::string> LineEditor::read() {
  State& state = *state_;
  int count = 0;
  const char* text = nullptr;
  do {
    check_interrupt();
    // Before the prompt shows, or a key that is pressed at once would be taken by the terminal's own editing.
    el_set(state.editor, EL_PREP_TERM, 1);
    text = el_gets(state.editor, &count);
  } while (text == nullptr && count < 0 && errno == EINTR && !interrupt_pending());
  if (text == nullptr) {
    std::fputs("\n", state.screen);
    std::fflush(state.screen);
    check_interrupt();
    return std::nullopt;
  }
  std::string line(trim(text));
  if (!line.empty()) {
    history(state.past, &state.event, H_ENTER, line.c_str());
    history(state.past, &state.event, H_SAVE, state.path.c_str());
  }
  return line;
}

}  // namespace tapdbg
