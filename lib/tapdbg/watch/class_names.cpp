#include "tapdbg/watch/class_names.h"

#include <algorithm>
#include <optional>

namespace tapdbg {
namespace {

struct ClassIds {
  std::string name;  // y_true or y_pred, perhaps with an output's name after it.
  bool by_argmax = false;
};

std::optional<ClassIds> class_ids_in(const Query& query) {
  ClassIds ids;
  if (const auto* expression = std::get_if<Expression>(&query.what)) {
    const Syntax* syntax = &expression->root;
    ids.by_argmax = syntax->kind == Syntax::Kind::call && syntax->text == "argmax" && syntax->children.size() > 1;
    if (ids.by_argmax) syntax = syntax->children.data();
    if (syntax->kind == Syntax::Kind::index) syntax = syntax->children.data();
    if (syntax->kind == Syntax::Kind::name) ids.name = syntax->text;
  } else if (const auto* name = std::get_if<std::string>(&query.what)) {
    ids.name = *name;
  }
  const std::string root = ids.name.substr(0, ids.name.find('.'));
  return root == "y_true" || (root == "y_pred" && ids.by_argmax) ? std::optional(ids) : std::nullopt;
}

}  // namespace

bool may_hold_class_ids(const Query& query) { return class_ids_in(query).has_value(); }

std::span<const std::string> class_names_of(const Query& query, const Trainer& trainer, const StepGraph& step) {
  const std::optional<ClassIds> ids = class_ids_in(query);
  if (!ids || trainer.data() == nullptr) return {};
  std::string target = "y_true" + ids->name.substr(std::min(ids->name.find('.'), ids->name.size()));
  if (!step.names.knows(target)) return {};
  if (const std::string& original = step.names.facts(target)->alias_of; !original.empty()) target = original;
  const Field* field = trainer.data()->field(target);
  if (field == nullptr || (!ids->by_argmax && !step.field_of(step.names.find(target)))) return {};
  return field->class_names;
}

}  // namespace tapdbg
