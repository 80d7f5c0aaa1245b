#include "tapdbg/lang/scope.h"

#include <algorithm>

#include "tapdbg/base/text.h"

namespace tapdbg {
namespace {

// As y_pred.kind has for y_pred, and bidirectional.forward.h for bidirectional.h.
bool has_one_more_part(const std::string& longer, const std::string& name) {
  for (size_t dot = longer.find('.'); dot != std::string::npos; dot = longer.find('.', dot + 1))
    if (std::string(longer).erase(dot, longer.find('.', dot + 1) - dot) == name) return true;
  return false;
}

}  // namespace

void Scope::define(const Name& name, Expr value) {
  bindings_[name.text] = {name, nullptr, true, definitions_++, value};
}

void Scope::define_lazily(const Name& name, std::function<Expr()> make, bool listed) {
  bindings_[name.text] = {name, std::move(make), listed, definitions_++, Expr()};
}

bool Scope::knows(const std::string& name) const {
  return bindings_.contains(name) || (parent_ && parent_->knows(name));
}

Expr Scope::find(const std::string& name) const {
  const auto entry = bindings_.find(name);
  if (entry == bindings_.end()) return parent_ ? parent_->find(name) : Expr();
  const Binding& binding = entry->second;
  if (!binding.value) binding.value = binding.make();
  return binding.value;
}

const Name* Scope::facts(const std::string& name) const {
  const auto entry = bindings_.find(name);
  if (entry != bindings_.end()) return &entry->second.name;
  return parent_ ? parent_->facts(name) : nullptr;
}

const Function* Scope::find_function(const std::string& name) const {
  const auto entry = functions_.find(name);
  if (entry != functions_.end()) return &entry->second;
  return parent_ ? parent_->find_function(name) : nullptr;
}

std::vector<Name> Scope::names() const {
  std::vector<const Binding*> own;
  for (const auto& [name, binding] : bindings_)
    if (binding.listed) own.push_back(&binding);
  std::ranges::sort(own, {}, &Binding::order);
  std::vector<Name> names = parent_ ? parent_->names() : std::vector<Name>();
  std::erase_if(names, [this](const Name& name) { return bindings_.contains(name.text); });
  for (const Binding* binding : own) names.push_back(binding->name);
  return names;
}

std::vector<std::string> Scope::function_names() const {
  std::vector<std::string> names = parent_ ? parent_->function_names() : std::vector<std::string>();
  for (const auto& [name, function] : functions_) names.push_back(name);
  std::ranges::sort(names);
  return names;
}

std::string Scope::suggestion(const std::string& name) const {
  std::vector<std::string> known;
  for (Name& other : names()) known.push_back(std::move(other.text));
  constexpr size_t kMostLonger = 4;
  std::vector<std::string> longer;
  for (const std::string& other : known)
    if (longer.size() < kMostLonger && has_one_more_part(other, name)) longer.push_back("'" + other + "'");
  return longer.empty() ? suggest(name, known) : "did you mean " + join(longer, " or ") + "?";
}

}  // namespace tapdbg
