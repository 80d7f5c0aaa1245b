#include "tapdbg/rows/row_values.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "tapdbg/base/interrupt.h"
#include "tapdbg/base/log.h"
#include "tapdbg/graph/ops.h"
#include "tapdbg/rows/default_watches.h"
#include "tapdbg/terminal/picture.h"
#include "tapdbg/watch/class_names.h"

namespace tapdbg {
namespace {

// The run's own, so that a row of a captured script is in the batch that the script gave it.
Calendar batches_of(const Trainer& trainer, const ProbeRows& rows) {
  return rows.rows == &trainer.data()->train() ? trainer.calendar()
                                               : Calendar(rows.rows->size(), trainer.first_variant().batch_size);
}

// Stateful layers, and a script whose batches were all alike, take one size only.
std::unique_ptr<StepGraph> build_if_possible(Trainer& trainer, const StepGraph& usual, int64_t batch_size) {
  try {
    return usual.carried.empty() ? trainer.build({Phase::probe, batch_size}) : nullptr;
  } catch (const InputError&) {
    return nullptr;
  }
}

Query query_of(const std::string& name) { return {name, name}; }

// Null unless the query is just a name.
const Name* facts_of(const Query& query, const StepGraph& step) {
  if (const auto* name = std::get_if<std::string>(&query.what)) return step.names.facts(*name);
  const auto* expression = std::get_if<Expression>(&query.what);
  const bool is_name = expression != nullptr && expression->root.kind == Syntax::Kind::name;
  return is_name ? step.names.facts(expression->root.text) : nullptr;
}

// The rows are shown under their columns' names, so people try those as expressions.
void refuse_bare_column(const std::string& text, const std::string& flag, const StepGraph& step,
                        const ProbeRows& rows) {
  if (step.names.knows(text)) return;
  for (const Field& field : rows.rows->fields())
    for (const TableColumn& column : field.table_columns)
      if (column.name == text && field.id.kind == FieldKind::input)
        throw InputError(R"({}: '{}' is a column, not a name; write '{}["{}"]')", flag, text, field.id.name(), text);
}

}  // namespace

const std::string* RowWatch::class_of(const TensorView& value) const {
  if (class_names.empty() || value.size == 0) return nullptr;
  int64_t likeliest = 0;
  for (int64_t i = 0; i < value.size; ++i) {
    if (std::isnan(value.at(i))) return nullptr;
    if (value.at(i) > value.at(likeliest)) likeliest = i;
  }
  double id = value.size == 1 ? value.at(0) : static_cast<double>(likeliest);
  if (value.size == 1 && is_score) id = id > 0.5 ? 1 : 0;
  return id >= 0 && id < static_cast<double>(class_names.size()) ? &class_names[static_cast<size_t>(id)] : nullptr;
}

RowValues::RowValues(Trainer& trainer, const ProbeRows& rows, const std::vector<std::string>& watches)
    : trainer_(trainer),
      rows_(rows),
      batches_(batches_of(trainer, rows)),
      step_(trainer.build({Phase::probe, trainer.first_variant().batch_size})),
      larger_(build_if_possible(trainer, *step_, step_->variant.batch_size + 1)),
      order_(*step_),
      losses_(*step_, larger_.get()) {
  losses_.define_in(*step_);
  if (larger_) losses_.define_in(*larger_);
  for (const std::string& name : watches.empty() ? default_row_watches(*step_, order_) : std::vector<std::string>())
    if (for_each_sample(query_of(name)) && rows_.serves(*step_, step_->names.find(name)))
      watches_.push_back(required(query_of(name), "--watch"));
  for (const std::string& text : watches) add_watch(text);
  if (!step_->carried.empty())
    log_warning("a stateful layer starts each batch of rows from the state that training left");
}

std::optional<RowWatch> RowValues::for_each_sample(const Query& query) {
  const Expr value = query.per_epoch || query.memory > 0 ? Expr() : query.add_if_possible(*step_);
  if (!value || !order_.has_samples(value)) return std::nullopt;
  RowWatch watch{query, order_.sample_shape(value)};
  const int64_t size = element_count(watch.shape);
  const Expr larger = larger_ ? query.add_if_possible(*larger_) : Expr();
  if (larger && larger.size() != value.size() + size) return std::nullopt;
  if (size == 1) watch.class_names = class_names_of(query, trainer_, *step_);
  const Name* name = facts_of(query, *step_);
  if (name == nullptr || !name->columns || watch.shape.empty() || watch.shape.back() != std::ssize(*name->columns))
    return watch;
  watch.columns = *name->columns;
  // Without a sigmoid, it is not known which way a lone score leans.
  watch.is_score = name->classes && watch.class_names.empty() && watch.shape.size() == 1 && (size > 1 || value->logits);
  if (watch.is_score) watch.class_names = *name->classes;
  return watch;
}

RowWatch RowValues::required(const Query& query, const std::string& flag) {
  if (query.per_epoch || query.memory > 0)
    throw InputError("{}: {} belongs to steps or epochs, not to a row; see it with tapdbg eval", flag, query.label);
  std::vector<HistoryCall> no_history;
  const Expr value = query.add_to(*step_, no_history);
  rows_.check_serves(*step_, value, query.label);
  if (depends_on(value, step_->per_step))
    log_warning(
        fmt::format("{} depends on data.per_step, and every row gets the values of the latest step", query.label));
  if (std::optional<RowWatch> watch = for_each_sample(query)) return std::move(*watch);
  const std::string terms = query.label + ".per_sample";
  throw InputError("{}: {} has the shape {} for a batch of {}, expected a value for each sample, as in {}", flag,
                   query.label, to_string(value.shape()), step_->variant.batch_size,
                   step_->names.knows(terms) ? terms : "max(y_pred, axis=-1)");
}

void RowValues::add_watch(const std::string& text) {
  refuse_bare_column(text, "--watch", *step_, rows_);
  const size_t earlier = watches_.size();
  bool repeats = false;
  for (const Query& query : Query::resolve(text, "--watch", *step_)) {
    const bool of_pattern = std::holds_alternative<std::string>(query.what);
    if (of_pattern && !(for_each_sample(query) && rows_.serves(*step_, query.add_if_possible(*step_)))) continue;
    if (std::ranges::none_of(watches_, [&](const RowWatch& watch) { return watch.query.label == query.label; })) {
      watches_.push_back(required(query, "--watch"));
    } else if (label_length(text) > 0) {
      throw InputError("--watch: the label '{}' is given twice; choose another", query.label);
    } else {
      repeats = true;
    }
  }
  if (watches_.size() == earlier && !repeats)
    throw InputError("--watch: '{}' matches no name that has a value for each of these rows", text);
}

std::optional<std::string> RowValues::loss_name() {
  const std::string name = step_->means.empty() ? "" : step_->means[0].name + ".per_sample";
  const bool exists = for_each_sample(query_of(name)) && rows_.serves(*step_, step_->names.find(name));
  return exists ? std::optional(name) : std::nullopt;
}

std::optional<std::string> RowValues::image_name() {
  int64_t input_size = -1;
  for (const Name& name : step_->names.names()) {
    const bool is_input = name.role == Name::Role::input && name.text != "rows";
    if (!name.alias_of.empty() || (!is_input && name.role != Name::Role::activation)) continue;
    std::optional<RowWatch> watch = for_each_sample(query_of(name.text));
    if (!watch) continue;
    if (input_size < 0) input_size = element_count(watch->shape);
    watch->shape.insert(watch->shape.begin(), 1);
    if ((is_input || element_count(watch->shape) == input_size) && is_picture(name.text, watch->shape))
      return name.text;
    if (!is_input) break;
  }
  return std::nullopt;
}

void RowValues::rank_by(const std::string& text) {
  const auto watched = std::ranges::find(watches_, text, [](const RowWatch& watch) { return watch.query.label; });
  if (watched == watches_.end() && text.ends_with(".per_sample") && !step_->names.knows(text) &&
      std::ranges::count(step_->means, text.substr(0, text.rfind('.')), &NamedExpr::name) > 0)
    throw InputError("--by: there is no {}, since that loss is no sum of terms for each sample; give an expression",
                     text);
  if (watched == watches_.end()) refuse_bare_column(text, "--by", *step_, rows_);
  ranking_ = watched != watches_.end() ? *watched : required(Query::parse(text, "--by", *step_), "--by");
  const Name* name = step_->names.facts(text);
  if (element_count(ranking_->shape) != 1 && (name == nullptr || name->role != Name::Role::loss))
    throw InputError("--by: {} has the shape {} for each row, expected one number, as in max({}, axis={})", text,
                     to_string(ranking_->shape), text, ranking_->shape.size() == 1 ? "-1" : "(1, 2)");
}

// Null if the step cannot have that size.
Program* RowValues::program_for(int64_t batch_size) {
  if (const auto known = programs_.find(batch_size); known != programs_.end()) return &known->second;
  const bool has_no_other = batch_size == step_->variant.batch_size || rows_.rows->size() < step_->variant.batch_size;
  std::unique_ptr<StepGraph> step =
      has_no_other ? trainer_.build({Phase::probe, batch_size}) : build_if_possible(trainer_, *step_, batch_size);
  if (!step) return nullptr;
  losses_.define_in(*step);
  SampleOrder order(*step);
  const auto samples_first = [&](const RowWatch& watch) {
    std::vector<HistoryCall> no_history;
    const Expr value = watch.query.add_to(*step, no_history);
    if (value.size() != batch_size * element_count(watch.shape) || (batch_size > 1 && !order.has_samples(value)))
      throw InputError("{} has the shape {} for a batch of {}, expected {} for each sample", watch.query.label,
                       to_string(value.shape()), batch_size, to_string(watch.shape));
    return batch_size > 1 ? order.with_a_row_each(value) : reshape(value, {1, value.size()});
  };
  std::vector<Expr> outputs{step->rows};
  for (const RowWatch& watch : watches_) outputs.push_back(samples_first(watch));
  if (ranking_) {
    const Expr ranks = samples_first(*ranking_);
    outputs.push_back(ranks.size() == batch_size ? ranks : mean(ranks, {1}));
  }
  return &programs_.emplace(batch_size, trainer_.compile_dry_run(std::move(step), std::move(outputs))).first->second;
}

void RowValues::go_to(int64_t index) {
  if (index >= end_) {
    check_interrupt();
    for (; end_ <= index; ++batch_)
      first_ = std::exchange(end_, end_ + batches_.rows_in(batches_.first_step() + batch_));
    program_ = program_for(end_ - first_);
    if (program_ == nullptr) {  // The last rows are then computed with some before them.
      first_ = end_ - step_->variant.batch_size;
      program_ = program_for(step_->variant.batch_size);
    }
    trainer_.dry_run_on(*program_, rows_.rows, first_);
  }
  offset_ = index - first_;
}

std::vector<Tensor> RowValues::values() const {
  std::vector<Tensor> tensors;
  tensors.reserve(watches_.size());
  for (const RowWatch& watch : watches_) {
    const TensorView& all = program_->outputs()[1 + tensors.size()];
    const int64_t size = element_count(watch.shape);
    tensors.emplace_back(
        TensorView{all.dtype, watch.shape, all.bytes().data() + offset_ * size * element_size(all.dtype), size});
  }
  return tensors;
}

}  // namespace tapdbg
