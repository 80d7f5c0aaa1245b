#include <algorithm>

#include "tapdbg/lang/builtins.h"

// The notation of einops: rearrange(x, "b (h p) c -> b h (p c)", p=2).
namespace tapdbg {
namespace {

// For each axis on one side of the arrow, the names of the axes that it is made of.
using AxisGroups = std::vector<std::vector<std::string>>;

AxisGroups read_axis_groups(std::string_view side) {
  AxisGroups groups;
  bool open = false;
  for (size_t i = 0; i < side.size();) {
    const size_t end = std::min(side.find_first_of(" ()", i), side.size());
    const bool is_word = end > i;
    if (!open && (is_word || side[i] == '(')) groups.emplace_back();
    if (is_word && side.substr(i, end - i) != "1") groups.back().emplace_back(side.substr(i, end - i));
    if (side[i] == (open ? '(' : ')')) throw InputError("the brackets of the pattern do not match");
    if (side[i] == '(' || side[i] == ')') open = !open;
    i = std::max(end, i + 1);
  }
  if (open) throw InputError("the brackets of the pattern do not match");
  return groups;
}

}  // namespace

Expr rearrange(const Call& call) {
  const Expr x = call.tensor("tensor");
  const std::string pattern = call.text("pattern");
  const size_t arrow = pattern.find("->");
  if (arrow == std::string::npos) throw InputError("the pattern needs an arrow, as in 'b h w -> b (h w)'");
  const AxisGroups from = read_axis_groups(std::string_view(pattern).substr(0, arrow));
  if (std::ssize(from) != x.rank())
    throw InputError("the pattern has {} axes before its arrow, but the shape is {}", from.size(),
                     to_string(x.shape()));
  std::vector<std::string> names;
  Shape parts;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    Shape sizes;
    for (const std::string& name : from[axis]) sizes.push_back(call.integer(name, -1));
    if (std::ranges::count(sizes, -1) > 1)
      throw InputError("give the sizes of all but one part of axis {}, as in {}=2", axis, from[axis][0]);
    // Reshaping a stand-in works out the size that is left open, and checks the others.
    sizes = reshape(full(call.graph(), {x.shape()[axis]}, 0), sizes).shape();
    parts.insert(parts.end(), sizes.begin(), sizes.end());
    names.insert(names.end(), from[axis].begin(), from[axis].end());
  }
  Axes order;
  Shape shape;
  for (const std::vector<std::string>& group : read_axis_groups(std::string_view(pattern).substr(arrow + 2))) {
    Shape sizes;
    for (const std::string& name : group) {
      if (std::ranges::count(names, name) != 1) throw InputError("'{:.40}' must occur once before the arrow", name);
      order.push_back(std::ranges::find(names, name) - names.begin());
      sizes.push_back(parts[order.back()]);
    }
    shape.push_back(element_count(sizes));
  }
  if (order.size() != names.size()) throw InputError("each name must occur once on each side of the arrow");
  return reshape(permute(reshape(x, parts), order), shape);
}

}  // namespace tapdbg
