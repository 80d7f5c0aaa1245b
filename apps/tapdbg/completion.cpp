#include "completion.h"

#include <algorithm>
#include <map>
#include <utility>

#include "command_line.h"
#include "open_run.h"
#include "tapdbg/base/embedded.h"
#include "tapdbg/base/log.h"
#include "tapdbg/base/text.h"
#include "tapdbg/capture/capture.h"
#include "tapdbg/watch/listing.h"

namespace tapdbg {
namespace {

using Offers = std::map<std::string, std::string>;  // Words and their descriptions.

// What the words before the one being typed have said.
class TypedWords {
 public:
  explicit TypedWords(Command& command) : flags_(command.flags()) {}

  void add(const std::string& word) {
    const size_t equals = word.find('=');
    if (awaiting_value_ != nullptr) {
      take(*std::exchange(awaiting_value_, nullptr), word);
    } else if (const Flag* flag = flag_named(word.substr(0, equals))) {
      if (!flag->value_name.empty()) awaiting_value_ = flag;
      if (equals != std::string::npos) add(word.substr(equals + 1));
    } else if (const Flag* positional = next_positional()) {
      take(*positional, word);
      if (!repeats(*positional)) ++positionals_;
    }
  }

  Offers offers_for(const std::string& word) const {
    if (awaiting_value_ != nullptr) return values_of(*awaiting_value_);
    const Flag* positional = next_positional();
    if (positional != nullptr && !word.starts_with('-')) return values_of(*positional);
    Offers offers{{"--help", "Print the help"}};
    for (const Flag& flag : flags_)
      for (const std::string& name : spellings_of(flag))
        if (!is_positional(flag)) offers[name] = flag.help;
    return offers;
  }

 private:
  static std::string_view kind_of(const Flag& flag) { return is_positional(flag) ? flag.names : flag.value_name; }

  const Flag* flag_named(const std::string& name) const {
    for (const Flag& flag : flags_)
      if (!is_positional(flag) && std::ranges::count(spellings_of(flag), name) > 0) return &flag;
    return nullptr;
  }

  const Flag* next_positional() const {
    int seen = 0;
    for (const Flag& flag : flags_)
      if (is_positional(flag) && seen++ == positionals_) return &flag;
    return nullptr;
  }

  void take(const Flag& flag, const std::string& value) {
    if (flag.names == "--set") run_.settings.push_back(value);
    if (flag.names == "--record") return;
    if (kind_of(flag).starts_with("CONFIG") || kind_of(flag).starts_with("RUN")) source_ = value;
  }

  Offers values_of(const Flag& flag) const {
    const std::string_view kind = kind_of(flag);
    if (kind == "W" || kind == "EXPR" || kind == "PATTERN") return tensor_names();
    if (kind == "PARTS") return {{"stats", ""}, {"values", ""}, {"hist", ""}, {"image", ""}};
    if (kind == "ROWS") return {{"train", ""}, {"validation", ""}};
    Offers offers;
    if (kind.starts_with("EXAMPLE"))
      for (const std::string& name : example_names()) offers[name];
    for (const std::string& choice : forms_of(flag))
      if (choice == lower_case(choice)) offers[choice];
    return offers;
  }

  // Scripts and --function are left out, since a Tab must not run anyone's code.
  Offers tensor_names() const {
    if (source_ && is_script(*source_)) return {};
    set_verbosity(Verbosity::quiet);
    const std::unique_ptr<Run> run = open_run(RunFlags::config_path(source_), run_, {});
    Offers offers;
    for (const ListedName& entry : list_names(run->trainer(), std::nullopt)) offers[entry.name] = entry.shape_text();
    return offers;
  }

  std::vector<Flag> flags_;
  const Flag* awaiting_value_ = nullptr;
  int positionals_ = 0;
  std::optional<std::string> source_;
  RunFlags run_;
};

}  // namespace

std::string completions(std::span<const std::unique_ptr<Command>> commands, std::span<const std::string> words) {
  std::string word = words.empty() ? "" : words.back();
  Offers offers;
  for (const std::unique_ptr<Command>& command : commands) {
    const Command::About about = command->about();
    if (words.size() <= 1 || words[0] == "help") {
      offers[std::string(about.name)] = about.summary;
    } else if (about.name == words[0]) {
      TypedWords typed(*command);
      for (const std::string& earlier : words.subspan(1, words.size() - 2)) typed.add(earlier);
      if (const size_t equals = word.find('='); word.starts_with("--") && equals != std::string::npos) {
        typed.add(word.substr(0, equals));
        word.erase(0, equals + 1);
      }
      offers = typed.offers_for(word);
    }
  }
  std::string lines;
  for (const auto& [offer, description] : offers)
    if (offer.starts_with(word)) lines += fmt::format("{}\t{}\n", offer, description);
  return lines;
}

}  // namespace tapdbg
