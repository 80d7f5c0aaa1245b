#include "tapdbg/watch/query.h"

#include <algorithm>

#include "tapdbg/base/text.h"
#include "tapdbg/lang/compile.h"

namespace tapdbg {
namespace {

Expr compile_watch(const Expression& expression, StepGraph& step, std::vector<HistoryCall>& history) {
  Scope scope(&step.names);
  define_history_functions(scope, history);
  const OriginScope origin(step.graph, Pass::forward, "watch " + expression.text);
  return compile(expression, scope, step.graph);
}

Query studied(Query query, StepGraph& step) {
  std::vector<HistoryCall> history;
  query.per_epoch = depends_on(query.add_to(step, history), step.epoch_inputs);
  for (const HistoryCall& call : history) {
    query.per_epoch = query.per_epoch || depends_on(call.source, step.epoch_inputs);
    // Nested history skips the steps at which a batch changed size, so how far back it looks has no simple bound.
    const bool bounded = call.distance > 0 && std::ranges::all_of(call.inner, [&](size_t inner) {
                           return history[inner].source.rank() == 0;
                         });
    query.memory = std::min(Query::kWholeRun, query.memory + (bounded ? call.distance : Query::kWholeRun));
  }
  return query;
}

}  // namespace

size_t label_length(std::string_view text) {
  const size_t end = text.find_first_of("=<>!([\"'");
  const bool has_label =
      end != std::string_view::npos && end > 0 && text[end] == '=' && !text.substr(end).starts_with("==");
  return has_label ? end + 1 : 0;
}

bool may_be_pattern(std::string_view text) {
  return text.find_first_of("*?") != std::string_view::npos &&
         text.find_first_of(" ()[]+-/<>=@%,") == std::string_view::npos;
}

Expr find_if_possible(const Scope& names, const std::string& name) {
  try {
    return names.find(name);
  } catch (const InputError&) {
    return {};
  }
}

std::vector<std::string> matching_names(const Scope& names, std::string_view pattern) {
  std::vector<std::string> matches;
  for (Name& name : names.names()) {
    const bool repeated = !name.alias_of.empty() && matches_pattern(pattern, name.alias_of);
    if (!repeated && matches_pattern(pattern, name.text) && find_if_possible(names, name.text))
      matches.push_back(std::move(name.text));
  }
  return matches;
}

Query Query::parse(const std::string& text, const std::string& where, StepGraph& step) {
  return studied({text, Expression::parse(text, where)}, step);
}

std::vector<Query> Query::labelled(std::string_view label, const std::string& text, const std::string& where,
                                   StepGraph& step) {
  const size_t earlier_prints = step.prints.size();
  Query whole = parse(text, where, step);
  whole.label = label;
  const std::vector<NamedExpr> prints(step.prints.begin() + earlier_prints, step.prints.end());
  std::vector<Query> queries;
  queries.reserve(prints.size() + 1);
  for (const NamedExpr& print : prints)
    queries.push_back(studied({print.name, Inner{std::get<Expression>(whole.what), queries.size()}}, step));
  queries.push_back(std::move(whole));
  return queries;
}

std::vector<Query> Query::resolve(const std::string& text, const std::string& where, StepGraph& step) {
  try {
    const size_t length = label_length(text);
    return labelled(length > 0 ? trim(std::string_view(text).substr(0, length - 1)) : text, text.substr(length), where,
                    step);
  } catch (const InputError&) {
    if (!may_be_pattern(text)) throw;
    std::vector<Query> queries;
    for (const std::string& name : matching_names(step.names, text)) queries.push_back(studied({name, name}, step));
    if (!queries.empty()) return queries;
    // Two known names with a star between them were meant as a product.
    const size_t star = text.find('*');
    if (star != std::string::npos && step.names.knows(text.substr(0, star)) && step.names.knows(text.substr(star + 1)))
      throw;
    throw InputError("{}: '{}' matches no name; {}", where, text, step.names.suggestion(text));
  }
}

std::vector<Query> Query::prints_of(const StepGraph& step) {
  std::vector<Query> queries;
  queries.reserve(step.prints.size());
  for (const NamedExpr& print : step.prints) queries.push_back({print.name, Print{queries.size()}});
  return queries;
}

Expr Query::add_if_possible(StepGraph& step) const {
  try {
    std::vector<HistoryCall> history;
    return add_to(step, history);
  } catch (const InputError&) {
    return {};
  }
}

Expr Query::add_to(StepGraph& step, std::vector<HistoryCall>& history) const {
  if (const auto* name = std::get_if<std::string>(&what)) {
    if (const Expr value = step.names.find(*name)) return value;
    throw InputError("{}: has no value in the {} phase", *name, to_string(step.variant.phase));
  }
  if (const auto* print = std::get_if<Print>(&what)) return step.prints.at(print->position).value;
  if (const auto* expression = std::get_if<Expression>(&what)) return compile_watch(*expression, step, history);
  const size_t earlier_prints = step.prints.size();
  compile_watch(std::get<Inner>(what).expression, step, history);
  return step.prints.at(earlier_prints + std::get<Inner>(what).position).value;
}

}  // namespace tapdbg
