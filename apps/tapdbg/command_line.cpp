#include "command_line.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <iterator>
#include <limits>
#include <utility>

#include "tapdbg/base/error.h"
#include "tapdbg/base/file.h"
#include "tapdbg/base/text.h"

namespace tapdbg {
namespace {

constexpr int kHelpColumn = 28;

std::string long_name(const Flag& flag) { return spellings_of(flag).back(); }

void store(const Flag& flag, const std::string& value) {
  const std::vector<std::string> forms = forms_of(flag);
  const bool only_choices = forms.size() > 1 && lower_case(join(forms)) == join(forms);
  if (only_choices && std::ranges::count(forms, value) == 0)
    throw InputError("{}found '{}', expected one of {}", is_positional(flag) ? "" : long_name(flag) + ": ", value,
                     join(forms));
  if (auto* const* text = std::get_if<std::optional<std::string>*>(&flag.target)) **text = value;
  if (auto* const* list = std::get_if<std::vector<std::string>*>(&flag.target)) (*list)->push_back(value);
  if (auto* const* count = std::get_if<std::optional<int64_t>*>(&flag.target)) {
    **count = parse_count(value);
    const bool too_large = !value.empty() && std::ranges::all_of(value, is_digit);
    if (!**count)
      throw InputError("{}: found '{}', expected a whole number {}", flag.names, value,
                       too_large ? fmt::format("from 0 to {}", std::numeric_limits<int64_t>::max()) : "of 0 or more");
  }
}

void add_option(CLI::App& app, const Flag& flag) {
  const std::string names(flag.names);
  const std::string help = help_of(flag);
  if (bool* const* on = std::get_if<bool*>(&flag.target)) {
    app.add_flag_callback(
        names, [on = *on] { *on = true; }, help);
    return;
  }
  const auto store_all = [flag](const CLI::results_t& values) {
    if (flag.only_once && values.size() > 1)
      throw InputError("{}: is given {} times, and a command takes one; run it once for each", flag.names,
                       values.size());
    for (const std::string& value : values) store(flag, value);
    return true;
  };
  app.add_option(names, store_all, help)
      ->option_text(std::string(flag.value_name))
      ->multi_option_policy(repeats(flag) || flag.only_once ? CLI::MultiOptionPolicy::TakeAll
                                                            : CLI::MultiOptionPolicy::TakeLast);
}

// CLI11 would split an expression such as [1, 2] at its commas, so positional arguments are taken from what it leaves.
void store_positionals(const std::vector<Flag>& flags, const std::vector<std::string>& words,
                       std::string_view command) {
  std::vector<std::string> known{"--help"};
  for (const Flag& flag : flags)
    if (!is_positional(flag)) known.push_back(long_name(flag));
  auto next = std::ranges::find_if(flags, is_positional);
  bool stored = false;
  bool flags_ended = false;
  for (const std::string& word : words) {
    if (word == "--" && !std::exchange(flags_ended, true)) continue;
    const bool takes_expressions = next != flags.end() && next->names == "EXPR";
    if (!flags_ended && word.size() > 1 && word[0] == '-' && (word[1] == '-' || !takes_expressions))
      throw InputError("{} has no flag {}; {}", command, word, suggest(word.substr(0, word.find('=')), known));
    if (next == flags.end())
      throw InputError("unexpected argument '{}'; quote a pattern or an expression, or see tapdbg {} --help", word,
                       command);
    store(*next, word);
    stored = repeats(*next);
    if (!stored) next = std::find_if(next + 1, flags.end(), is_positional);
  }
  if (next != flags.end() && next->required && !stored)
    throw InputError("{0} needs {1}; see tapdbg {0} --help", command, next->names);
}

// `chosen` is set as soon as the command's name is met.
void add_subcommand(CLI::App& program, Command& command, std::span<const std::string> after_flags, Command*& chosen) {
  const std::string name(command.about().name);
  const std::vector<Flag> flags = command.flags();
  CLI::App& app = *program.add_subcommand(name);
  for (const Flag& flag : flags)
    if (!is_positional(flag)) add_option(app, flag);
  app.preparse_callback([&](size_t) { chosen = &command; });
  app.final_callback([&app, name, flags, after_flags] {
    std::vector<std::string> rest = app.remaining();
    rest.insert(rest.end(), after_flags.begin(), after_flags.end());
    store_positionals(flags, rest, name);
    // Only now, since a typo is the likeliest reason why a flag is missing.
    for (const Flag& flag : flags)
      if (flag.required && !is_positional(flag) && app.count(long_name(flag)) == 0)
        throw InputError("{0} needs {1} {2}; see tapdbg {0} --help", name, long_name(flag), flag.value_name);
  });
}

// CLI11 suggests nothing for a misspelt command.
void require_command(std::span<const std::unique_ptr<Command>> commands, const std::string& word) {
  std::vector<std::string> names;
  for (const std::unique_ptr<Command>& command : commands) names.emplace_back(command->about().name);
  if (std::ranges::count(names, word) > 0) return;
  if (word.starts_with('-'))
    throw InputError("found '{}' before any command; expected --help, --version, or one of {}", word, join(names));
  throw InputError("unknown command '{}'; {}", word, suggest(word, names));
}

std::string command_help(const CLI::App& app, const Command::About& about, const std::vector<Flag>& flags) {
  std::string arguments;
  for (const Flag& flag : flags)
    if (is_positional(flag)) arguments += fmt::format("  {:{}}{}\n", flag.names, kHelpColumn - 2, flag.help);
  CLI::Formatter formatter;
  formatter.column_width(kHelpColumn);
  std::string help = fmt::format("{}\n\nUsage: {}\n{}{}{}\nExamples:\n", about.summary, usage_of(about, flags),
                                 arguments.empty() ? "" : "\nArguments:\n", arguments,
                                 formatter.make_groups(&app, CLI::AppFormatMode::Normal));
  for (const std::string_view example : about.examples) help += fmt::format("  {}\n", example);
  return help;
}

std::string program_help(std::span<const std::unique_ptr<Command>> commands) {
  std::string help = "A debugger for neural-network training runs\n\nUsage: tapdbg COMMAND [OPTIONS]\n\nCommands:\n";
  std::string examples;
  for (const std::unique_ptr<Command>& command : commands) {
    const Command::About about = command->about();
    help += fmt::format("  {:10}{}\n", about.name, about.summary);
    examples += fmt::format("  {}\n", about.examples.front());
  }
  return help + "\nExamples:\n" + examples +
         "\ntapdbg COMMAND --help has the options of each, and tapdbg --version the version.\n";
}

Command* printed(std::string_view text) {
  write_standard_output(text);
  return nullptr;
}

}  // namespace

std::vector<std::string> spellings_of(const Flag& flag) { return split_at(flag.names, ','); }

std::vector<std::string> forms_of(const Flag& flag) {
  return split_at(is_positional(flag) ? flag.names : flag.value_name, '|');
}

bool is_positional(const Flag& flag) { return !flag.names.starts_with('-'); }
bool repeats(const Flag& flag) { return std::holds_alternative<std::vector<std::string>*>(flag.target); }

std::string help_of(const Flag& flag) {
  return fmt::format("{}{}", flag.help, repeats(flag) && !is_positional(flag) ? " (repeatable)" : "");
}

std::string usage_of(const Command::About& about, const std::vector<Flag>& flags) {
  std::string usage = fmt::format("tapdbg {}", about.name);
  for (const Flag& flag : flags) {
    if (!is_positional(flag)) continue;
    const std::string name = fmt::format("{}{}", flag.names, repeats(flag) ? "..." : "");
    usage += flag.required ? " " + name : fmt::format(" [{}]", name);
  }
  return usage + " [OPTIONS]";
}

Command* parse_command_line(std::span<const std::unique_ptr<Command>> commands, std::vector<std::string> words) {
  if (words.empty()) throw InputError("no command was given\n\n{}", program_help(commands));
  if (words[0] == "help" && words.size() > 1) words = {words[1], "--help"};
  if (words[0] == "--help" || words[0] == "-h" || words[0] == "help") return printed(program_help(commands));
  if (words[0] == "--version") return printed("tapdbg " TAPDBG_VERSION "\n");
  require_command(commands, words[0]);

  CLI::App program;
  program.set_help_flag("-h,--help", "Print this help");
  program.allow_extras()->require_subcommand(1);  // Subcommands inherit the first.
  Command* chosen = nullptr;
  const auto flags_end = std::ranges::find(words, "--");  // There CLI11 would leave the subcommand.
  for (const std::unique_ptr<Command>& command : commands)
    add_subcommand(program, *command, {flags_end, words.end()}, chosen);
  try {
    program.parse(std::vector<std::string>(std::make_reverse_iterator(flags_end), words.rend()));
  } catch (const CLI::CallForHelp&) {
    return printed(command_help(*program.get_subcommand(words[0]), chosen->about(), chosen->flags()));
  } catch (const CLI::ParseError& error) {
    for (const Flag& flag : chosen->flags())
      if (!is_positional(flag) && !flag.value_name.empty() && std::ranges::count(spellings_of(flag), words.back()) > 0)
        throw InputError("{0} needs a value: {0} {1}", words.back(), flag.value_name);
    throw InputError("{}; see tapdbg {} --help", error.what(), words[0]);
  }
  return chosen;
}

}  // namespace tapdbg
