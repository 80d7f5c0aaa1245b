#include "tapdbg/watch/evaluation.h"

#include <algorithm>

#include "tapdbg/base/log.h"
#include "tapdbg/base/text.h"
#include "tapdbg/engine/inputs.h"
#include "tapdbg/formats/npy.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/lang/compile.h"
#include "tapdbg/nn/functions.h"
#include "tapdbg/watch/probe.h"
#include "tapdbg/watch/query.h"

namespace tapdbg {
namespace {

// That of an input, or else of a prediction or a target.
void require_known_inputs(StepGraph& step, Expr value, const std::string& label, bool has_rows) {
  if (depends_on(value, step.epoch_inputs))
    throw InputError("{} needs an epoch's means; name the epoch's last step with --at", label);
  for (size_t id = 0; id <= value->id && !has_rows; ++id) {
    const Expr node = step.graph[id];
    if (node->origin->pass == Pass::data && depends_on(value, {&node, 1}))
      throw InputError(
          "{0} depends on {1}; give it rows with --probe train, a step with --at 1, or a value with --let {1}=...",
          label, node->origin->name);
  }
}

// A name may be missing because its statement does not suit the lets. That error then says more.
std::vector<Query> resolve_despite_lets(const std::string& text, StepGraph& step) {
  std::vector<Query> queries;
  try {
    queries = Query::resolve(text, "eval", step);
  } catch (const InputError& error) {
    if (!step.deferred_error) throw;
    throw InputError("{}\n  (and so: {})", step.deferred_error->what(), error.message());
  }
  if (step.deferred_error && std::holds_alternative<std::string>(queries[0].what))
    log_warning(fmt::format("'{}' leaves out what comes after this: {}", text, step.deferred_error->what()));
  return queries;
}

}  // namespace

Lets read_lets(const std::vector<std::string>& assignments, Host* host) {
  Lets lets;
  Graph graph;
  Scope scope(&network_functions());
  if (host != nullptr) define_host_functions(*host, scope);
  for (const std::string& assignment : assignments) {
    const size_t equals = assignment.find('=');
    const std::string name(trim(std::string_view(assignment).substr(0, equals)));
    if (equals == std::string::npos || name.empty())
      throw InputError("--let: found '{}', expected NAME=EXPR or NAME=@FILE.npy", assignment);
    const std::string text(trim(std::string_view(assignment).substr(equals + 1)));
    const OriginScope origin(graph, Pass::forward, name);
    lets[name] = text.starts_with('@') ? read_npy(text.substr(1))
                                       : evaluate(compile(Expression::parse(text, "--let " + name), scope, graph));
    scope.define({name}, constant(graph, lets[name]));
  }
  return lets;
}

bool are_self_contained(const std::vector<std::string>& expressions, const Lets& lets) {
  Variables none;
  StepGraph step(none, {}, 0, nullptr);
  for (const auto& [name, value] : lets) step.define({name}, constant(step.graph, value));
  const auto is_known = [&](const std::string& name) {
    try {
      // The comparison lets a name that is no tensor compile too, such as tf.float32.
      return static_cast<bool>(compile(Expression::parse(name + " is None", ""), step.names, step.graph));
    } catch (const InputError&) {
      return false;
    }
  };
  return std::ranges::all_of(expressions, [&](const std::string& text) {
    try {
      return std::ranges::all_of(Expression::parse(text.substr(label_length(text)), "").names(), is_known);
    } catch (const InputError&) {
      return !may_be_pattern(text);
    }
  });
}

void evaluate_watches(Trainer& trainer, const std::vector<std::string>& watches, const Lets& lets,
                      const std::optional<std::string>& probe, Show show, Sink& sink) {
  std::optional<ProbeRows> rows;
  if (probe) rows.emplace(*probe, trainer.data());
  std::unique_ptr<StepGraph> step = trainer.build({Phase::probe, rows ? rows->count : batch_size_of(lets)}, lets);
  std::vector<std::string> labels;
  std::vector<Expr> values;
  for (const std::string& text : watches) {
    for (const Query& query : resolve_despite_lets(text, *step)) {
      if (query.memory > 0) throw InputError("{} needs the steps before it; name a step with --at", query.label);
      std::vector<HistoryCall> no_history;
      const Expr value = values.emplace_back(query.add_to(*step, no_history));
      require_known_inputs(*step, value, labels.emplace_back(query.label), rows.has_value());
      if (rows) rows->check_serves(*step, value, query.label);
    }
  }
  Program program = trainer.compile_dry_run(std::move(step), values);
  trainer.dry_run_on(program, rows ? rows->rows : nullptr, rows ? rows->first : 0);
  const Moment moment{Phase::probe, trainer.calendar().epoch_of(trainer.steps_done()), trainer.steps_done()};
  for (size_t i = 0; i < values.size(); ++i) {
    const TensorView& value = program.outputs()[i];
    sink.write(TensorEvent{moment, labels[i], value, show, compute_stats(value, &trainer.pool())});
  }
}

}  // namespace tapdbg
