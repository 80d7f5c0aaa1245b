#include "tapdbg/debug/verbs.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "tapdbg/base/text.h"
#include "tapdbg/debug/why.h"
#include "tapdbg/formats/npy.h"
#include "tapdbg/terminal/name_list.h"
#include "tapdbg/watch/listing.h"

namespace tapdbg {
namespace {

using BreakOrWatch = Session::BreakOrWatch;

int64_t count_in(const std::string& argument) {
  if (const std::optional<int64_t> number = argument.empty() ? 1 : parse_count(argument)) return *number;
  throw InputError("found '{}', expected a whole number", argument);
}

std::string place_text(const Session& session) {
  const Moment& now = session.now();
  return fmt::format("step {} of {} (epoch {}{})", now.step, session.last_step(), now.epoch,
                     now.batch > 0 ? fmt::format(", validation batch {}", now.batch) : "");
}

void show_watches(Debugger& debugger) {
  if (const QueryReader* watches = debugger.session.read_watches())
    debugger.console.show(*watches, debugger.session.run().trainer(), debugger.session.now());
}

// As in a stream, the watches come before the record that says why. A watch that fails must not hide that record.
void report_move(Debugger& debugger, const std::optional<Stop>& stop) {
  if (!stop) return show_place(debugger);
  try {
    show_watches(debugger);
  } catch (const InputError&) {
    debugger.console.show(*stop);
    throw;
  }
  debugger.console.show(*stop);
}

void report_search(Debugger& debugger, const std::optional<Stop>& stop, std::string_view edge) {
  report_move(debugger, stop);
  if (!stop) debugger.console.remark(fmt::format("this is the {} of the run", edge));
}

void do_step(Debugger& debugger, const std::string& argument) {
  Session& session = debugger.session;
  const int64_t count = count_in(argument);
  const int64_t from = session.now().step;
  const int64_t room = session.last_step_up_to(from + std::min(count, session.last_step())) - from;
  std::optional<Stop> stop = session.go_to(from + room);
  if (!stop && count > room) stop = session.run_forward();  // The last step may be the one that fails.
  report_move(debugger, stop);
  if (!stop && count > room) debugger.console.remark("this is the end of the run");
}

void do_back(Debugger& debugger, const std::string& argument) {
  const int64_t wanted = debugger.session.now().step - count_in(argument);
  report_move(debugger, debugger.session.go_to(std::max(wanted, debugger.session.first_step())));
  if (wanted < debugger.session.first_step()) debugger.console.remark("this is the start of the run");
}

void do_goto(Debugger& debugger, const std::string& argument) {
  Session& session = debugger.session;
  report_move(debugger, session.go_to(session.step_named(argument)));
}

void do_batch(Debugger& debugger, const std::string& argument) {
  report_move(debugger, debugger.session.go_to_batch(count_in(argument)));
}

void do_continue(Debugger& debugger, const std::string&) {
  report_search(debugger, debugger.session.run_forward(), "end");
}
void do_reverse(Debugger& debugger, const std::string&) {
  report_search(debugger, debugger.session.run_backward(), "start");
}

std::string numbered_text(const BreakOrWatch& entry) {
  return fmt::format("{} {}: {}", entry.kind == BreakOrWatch::Kind::breakpoint ? "break" : "watch", entry.number,
                     entry.text);
}

void do_break(Debugger& debugger, const std::string& argument) {
  const std::string text = parse_count(argument) ? "step == " + argument : argument;
  debugger.console.remark(numbered_text(debugger.session.add(BreakOrWatch::Kind::breakpoint, text)));
}

void do_watch(Debugger& debugger, const std::string& argument) {
  debugger.console.remark(numbered_text(debugger.session.add(BreakOrWatch::Kind::watch, argument)));
  debugger.console.show(*debugger.session.read(argument, "watch"), debugger.session.run().trainer(),
                        debugger.session.now());
}

void do_delete(Debugger& debugger, const std::string& argument) {
  std::vector<BreakOrWatch> doomed = debugger.session.breaks_and_watches();
  std::erase_if(doomed, [&](const BreakOrWatch& entry) { return !argument.empty() && entry.text != argument; });
  std::istringstream words(doomed.empty() ? argument : "");
  for (std::string word; words >> word;) {
    const auto entry =
        std::ranges::find(debugger.session.breaks_and_watches(), parse_count(word).value_or(0), &BreakOrWatch::number);
    if (entry == debugger.session.breaks_and_watches().end())
      throw InputError("there is no break or watch '{}'; info lists them", word);
    doomed.push_back(*entry);
  }
  for (const BreakOrWatch& entry : doomed) {
    debugger.session.remove(entry.number);
    debugger.console.remark("deleted " + numbered_text(entry));
  }
}

void do_info(Debugger& debugger, const std::string&) {
  debugger.console.remark(place_text(debugger.session));
  for (const BreakOrWatch& entry : debugger.session.breaks_and_watches()) debugger.console.remark(numbered_text(entry));
}

[[noreturn]] void refuse_means(const Session& session, const std::string& text) {
  const Calendar& calendar = session.run().trainer().calendar();
  if (session.now().batch == 0 && calendar.ends_epoch(session.now().step))
    throw InputError("{} is not known, since this epoch does not end finite; continue says why", text);
  throw InputError("{} is known only at the last step of an epoch; try goto {}", text,
                   calendar.last_step_of(session.now().epoch));
}

void do_print(Debugger& debugger, const std::string& argument) {
  const Session& session = debugger.session;
  if (debugger.console.show(*session.read(argument, "print"), session.run().trainer(), session.now()) == 0)
    refuse_means(session, argument);
}

void do_why(Debugger& debugger, const std::string& argument) {
  const Provenance provenance = trace_element(debugger.session.run(), debugger.session.now(), argument);
  debugger.console.answer(debugger.console.for_people() ? provenance_text(provenance, Console::screen())
                                                        : provenance_record(provenance));
}

void do_list(Debugger& debugger, const std::string& argument) {
  const std::vector<ListedName> names =
      list_names(debugger.session.run().trainer(), argument.empty() ? std::nullopt : std::optional(argument));
  debugger.console.answer(debugger.console.for_people() ? name_table(names) : name_records(names));
}

void do_save(Debugger& debugger, const std::string& argument) {
  const bool quoted = argument.size() > 1 && (argument.back() == '"' || argument.back() == '\'');
  const size_t cut = quoted ? argument.rfind(argument.back(), argument.size() - 2) : argument.find_last_of(" \t");
  const std::string path = argument.substr(cut + 1, argument.size() - (cut + 1) - (quoted ? 1 : 0));
  if (cut == std::string::npos || cut == 0 || !path.ends_with(".npy"))
    throw InputError("found 'save {}', expected save EXPR FILE.npy", argument);
  const std::string text(trim(std::string_view(argument).substr(0, cut)));
  refuse_overwriting(path, debugger.inputs);
  refuse_overwriting(path, debugger.session.run().files());
  require_writable(path);
  const std::unique_ptr<QueryReader> reader = debugger.session.read(text, "save");
  const size_t count = reader->queries().size();
  if (count > 1 && may_be_pattern(text)) throw InputError("'{}' fits {} names, and a file holds one", text, count);
  const TensorView* value = reader->value(count - 1);
  if (value == nullptr) refuse_means(debugger.session, text);
  replace_file(path, encode_npy(*value));
  debugger.console.remark(fmt::format("saved {} {} to {}", to_string(value->dtype), to_string(value->shape), path));
}

void do_set(Debugger& debugger, const std::string& argument) {
  const size_t equals = argument.find('=');
  if (equals == std::string::npos) throw InputError("found 'set {}', expected set KEY=VALUE", argument);
  const std::string_view whole = argument;
  const std::string assignment = fmt::format("{}={}", trim(whole.substr(0, equals)), trim(whole.substr(equals + 1)));
  debugger.session.fork(assignment);
  debugger.console.remark(fmt::format("{} from step {} on", assignment, debugger.session.now().step));
  show_watches(debugger);
}

void do_help(Debugger& debugger, const std::string& argument) {
  std::string text;
  for (const Verb& verb : argument.empty() ? all_verbs() : std::span(&find_verb(argument), 1)) {
    text += fmt::format("  {:20}{}", fmt::format("{} {}", verb.name, verb.arguments), verb.help);
    text += verb.short_forms.empty() ? "\n" : fmt::format(" ({})\n", fmt::join(verb.short_forms, ", "));
  }
  if (argument.empty())
    text += "Tab completes commands and names, an empty line repeats a move, and Ctrl-C stops one.\n";
  debugger.console.for_people() ? debugger.console.answer(text) : write_to_standard_error(text);
}

void do_quit(Debugger& debugger, const std::string&) { debugger.quitting = true; }

}  // namespace

std::span<const Verb> all_verbs() {
  static const std::vector<Verb> verbs{
      {"step", "[N]", {"s", "next", "n"}, "Go forward one step, or N", do_step, true},
      {"back", "[N]", {"reverse-step", "rs", "rn"}, "Go back one step, or N", do_back, true},
      {"goto", "STEP", {"g", "jump"}, "Go to a step: 41, end, epoch:4 or best:val_loss", do_goto},
      {"batch", "N", {}, "Go to a validation batch, at an epoch's last step", do_batch},
      {"continue", "", {"c"}, "Run to a break, a non-finite value or the end", do_continue, true},
      {"reverse-continue", "", {"rc"}, "Run back to a break, or the start", do_reverse, true},
      {"break", "EXPR", {"b"}, "Stop where any element of EXPR holds", do_break},
      {"watch", "W", {"w", "display"}, "Print W now, and after every move", do_watch},
      {"delete", "[N...]", {"d"}, "Remove these breaks and watches, or all", do_delete},
      {"info", "[breaks]", {"i", "where"}, "Show the step, the breaks and the watches", do_info},
      {"print", "EXPR", {"p"}, "Show a name, an expression or a pattern; so does EXPR alone", do_print},
      {"why", "NAME[INDEX]", {}, "Show the operation, inputs and data row behind a value", do_why},
      {"list", "[PATTERN]", {"l"}, "Show the names, with their shapes", do_list},
      {"save", "EXPR FILE.npy", {}, "Write a value for NumPy", do_save},
      {"set", "KEY=VALUE", {}, "Change the config from this step on, in memory", do_set},
      {"help", "[COMMAND]", {"h", "?"}, "Show this", do_help},
      {"quit", "", {"q", "exit"}, "Leave, as Ctrl-D does", do_quit},
  };
  return verbs;
}

std::vector<const Verb*> verbs_for(std::string_view word) {
  std::vector<const Verb*> begun;
  for (const Verb& verb : all_verbs()) {
    if (verb.name == word || std::ranges::count(verb.short_forms, word) > 0) return {&verb};
    if (verb.name.starts_with(word)) begun.push_back(&verb);
  }
  return begun;
}

const Verb& find_verb(std::string_view word, std::vector<std::string> other_words) {
  const std::vector<const Verb*> begun = verbs_for(word);
  if (begun.size() == 1) return *begun[0];
  std::vector<std::string> names;
  for (const Verb& verb : all_verbs())
    if (begun.empty() || std::ranges::count(begun, &verb) > 0) names.emplace_back(verb.name);
  if (!begun.empty()) throw InputError("'{}' could be {}", word, join(names, " or "));
  other_words.insert(other_words.begin(), names.begin(), names.end());
  throw InputError("unknown command '{}'; {}", word, did_you_mean(word, other_words).value_or(suggest(word, names)));
}

void show_place(Debugger& debugger) {
  debugger.console.remark(place_text(debugger.session));
  show_watches(debugger);
}

}  // namespace tapdbg
