#include "tapdbg/debug/prompt.h"

#include <algorithm>
#include <csignal>
#include <new>

#include "tapdbg/base/interrupt.h"
#include "tapdbg/base/log.h"
#include "tapdbg/base/text.h"
#include "tapdbg/debug/line_editor.h"
#include "tapdbg/formats/line_reader.h"

namespace tapdbg {
namespace {

// Users put quotes around a pattern out of habit from the shell.
std::string unquoted(std::string_view text) {
  const bool quoted =
      text.size() > 1 && (text[0] == '\'' || text[0] == '"') && text.find(text[0], 1) == text.size() - 1;
  return std::string(quoted ? text.substr(1, text.size() - 2) : text);
}

bool is_blank(std::string_view line) { return trim(line).empty() || trim(line).starts_with('#'); }

std::vector<std::string> names_at(const Session& session) {
  std::vector<std::string> texts;
  for (Name& name : build_at(session.run().trainer(), session.now())->names.names())
    texts.push_back(std::move(name.text));
  return texts;
}

// As in `step == 3`, where the first word is a command too.
bool starts_with_operator(std::string_view text) {
  const size_t end = text.find_first_not_of("=!<>+-*/%@");
  return end > 0 && end != std::string_view::npos && text[end] == ' ';
}

void print_bare(Debugger& debugger, std::string_view line, std::string_view word) {
  try {
    find_verb("print").run(debugger, unquoted(line));
  } catch (const InputError&) {
    const bool is_plain_word = !word.empty() && word.find_first_of("=!<>+*/%@[.'\"") == std::string_view::npos &&
                               !is_digit(word[0]) && word[0] != '-' && !line.substr(word.size()).starts_with('(');
    std::vector<std::string> names = names_at(debugger.session);
    if (is_plain_word && std::ranges::count(names, word) == 0) find_verb(word, std::move(names));
    throw;
  }
}

// Returns whether an empty line should repeat it. What is no command is an expression to print.
bool execute(Debugger& debugger, std::string_view line) {
  line = trim(line);
  const size_t end = std::min(line.find_first_of(" \t("), line.size());
  const std::string_view word = line.substr(0, end);
  if (verbs_for(word).size() != 1 ||
      (starts_with_operator(trim(line.substr(end))) && std::ranges::count(names_at(debugger.session), word) > 0)) {
    print_bare(debugger, line, word);
    return false;
  }
  const Verb& verb = find_verb(word);
  const std::string argument = unquoted(trim(line.substr(end)));
  if (argument.empty() ? !verb.arguments.empty() && verb.arguments[0] != '[' : verb.arguments.empty())
    throw InputError("found '{}', expected {}", line, trim(fmt::format("{} {}", verb.name, verb.arguments)));
  verb.run(debugger, argument);
  return verb.repeats;
}

CommandOutcome attempt(const std::function<void()>& action) {
  try {
    action();
    return CommandOutcome::done;
  } catch (const InputError& error) {
    log_error(error.what());
    return CommandOutcome::mistake;
  } catch (const std::bad_alloc&) {
    log_error("out of memory");
  } catch (const std::exception& error) {
    log_error(error.what());
  }
  return CommandOutcome::environment_failed;
}

std::vector<std::string> words_after(Debugger& debugger, std::string_view before) {
  std::vector<std::string> words;
  before = trim(before);
  const bool wants_help = verbs_for(before) == verbs_for("help");
  if (before.empty() || wants_help)
    for (const Verb& verb : all_verbs()) words.push_back(std::string(verb.name) + " ");
  if (wants_help) return words;
  const std::unique_ptr<StepGraph> step = build_at(debugger.session.run().trainer(), debugger.session.now());
  for (Name& name : step->names.names()) words.push_back(std::move(name.text));
  if (before.empty()) return words;
  Scope functions(&step->names);
  std::vector<HistoryCall> unused;
  define_history_functions(functions, unused);
  for (const std::string& name : functions.function_names()) words.push_back(name + "(");
  return words;
}

// Returns false if Ctrl-C cut the action short. Any other signal ends the program.
bool runs_through(const std::function<void()>& action) {
  try {
    action();
    check_interrupt();
    return true;
  } catch (const Interrupted& interrupted) {
    if (interrupted.signal != SIGINT) throw;
    clear_interrupt();
    return false;
  }
}

}  // namespace

CommandOutcome run_script(Debugger& debugger, const std::vector<std::string>& commands, bool reads_input) {
  CommandOutcome outcome = CommandOutcome::done;
  const auto goes_on = [&] { return !debugger.quitting && !debugger.console.closed(); };
  const auto run = [&](std::string_view line) {
    check_interrupt();
    if (goes_on() && !is_blank(line)) outcome = attempt([&] { execute(debugger, line); });
  };
  for (const std::string& line : commands) run(line);
  if (!reads_input) return outcome;
  LineReader input("-");
  for (std::optional<std::string_view> line; goes_on() && (line = input.next());) run(*line);
  return outcome;
}

void run_prompt(Debugger& debugger, const std::vector<std::string>& commands) {
  const auto report_interrupt = [&] {
    write_to_standard_error("\n");  // The terminal has echoed ^C.
    debugger.console.remark("interrupted");
    runs_through([&] { attempt([&] { show_place(debugger); }); });
  };
  debugger.console.remark("help lists the commands, and list the names");
  if (commands.empty()) show_place(debugger);
  if (!runs_through([&] { run_script(debugger, commands, false); })) report_interrupt();
  LineEditor editor("(tapdbg) ", [&](std::string_view before) { return words_after(debugger, before); });
  std::string repeated;
  while (!debugger.quitting && !debugger.console.closed()) {
    std::optional<std::string> line;
    if (!runs_through([&] { line = editor.read(); })) continue;
    if (!line) return;
    if (line->empty()) line = repeated;
    repeated.clear();
    if (is_blank(*line)) continue;
    if (!runs_through([&] { attempt([&] { repeated = execute(debugger, *line) ? *line : ""; }); })) report_interrupt();
  }
}

}  // namespace tapdbg
