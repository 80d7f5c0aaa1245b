#include "tapdbg/watch/class_names.h"

#include <algorithm>
#include <optional>

namespace tapdbg {
namespace {

struct ClassIds {
  std::string name;  // y_true or y_pred, perhaps with an output's name after it.
  bool by_argmax = false;
};

// Among some of the scores, a position is no class id.
bool picks_classes(const Syntax& index) {
  const Syntax& last = index.children.back();
  const auto is_of = [](Syntax::Kind kind) { return [kind](const Syntax& part) { return part.kind == kind; }; };
  const bool is_whole =
      last.kind == Syntax::Kind::slice && std::ranges::all_of(last.children, is_of(Syntax::Kind::none));
  return index.children.size() > 2 ? !is_whole : std::ranges::any_of(last.children, is_of(Syntax::Kind::text));
}

std::optional<ClassIds> class_ids_in(const Query& query) {
  ClassIds ids;
  if (const auto* expression = std::get_if<Expression>(&query.what)) {
    const Syntax* syntax = &expression->root;
    ids.by_argmax = syntax->kind == Syntax::Kind::call && syntax->text == "argmax" && syntax->children.size() > 1 &&
                    (syntax->children[1].kind != Syntax::Kind::number || syntax->children[1].number != 0);
    if (ids.by_argmax) syntax = syntax->children.data();
    if (syntax->kind == Syntax::Kind::index && !(ids.by_argmax && picks_classes(*syntax)))
      syntax = syntax->children.data();
    if (syntax->kind == Syntax::Kind::name) ids.name = syntax->text;
  } else if (const auto* name = std::get_if<std::string>(&query.what)) {
    ids.name = *name;
  }
  const std::string root = ids.name.substr(0, ids.name.find('.'));
  return root == "y_true" || (root == "y_pred" && ids.by_argmax) ? std::optional(ids) : std::nullopt;
}

// The field that goes with y_true.KEY or y_pred.KEY. Null if there is none.
const Field* target_of(const std::string& name, const Trainer& trainer, const StepGraph& step) {
  const std::string target = "y_true" + name.substr(std::min(name.find('.'), name.size()));
  if (trainer.data() == nullptr || !step.names.knows(target) || !step.names.facts(target)->classes) return nullptr;
  const std::string& original = step.names.facts(target)->alias_of;
  return trainer.data()->field(original.empty() ? target : original);
}

}  // namespace

bool may_hold_class_ids(const Query& query) { return class_ids_in(query).has_value(); }

std::span<const std::string> class_names_of(const Query& query, const Trainer& trainer, const StepGraph& step) {
  const std::optional<ClassIds> ids = class_ids_in(query);
  const Field* field = ids ? target_of(ids->name, trainer, step) : nullptr;
  if (field == nullptr || (!ids->by_argmax && !step.field_of(step.names.find(field->id.name())))) return {};
  return field->class_names;
}

}  // namespace tapdbg
