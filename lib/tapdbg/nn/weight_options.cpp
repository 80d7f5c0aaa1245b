#include "tapdbg/nn/weight_options.h"

#include "tapdbg/graph/ops.h"
#include "tapdbg/nn/axes.h"

namespace tapdbg {
namespace {

Regularizer penalty(double l1, double l2) {
  if (l1 == 0 && l2 == 0) return nullptr;
  return [=](Expr a) {
    if (l1 == 0) return l2 * sum(square(a));
    const Expr first = l1 * sum(abs(a));
    return l2 == 0 ? first : first + l2 * sum(square(a));
  };
}

Regularizer read_l1_l2(Options& options) {
  const double l1 = options.number("l1", 0, kNonNegative);
  return penalty(l1, options.number("l2", 0, kNonNegative));
}

// Rescales each line along `axis` to the length that `wanted` makes of its own.
Constraint rescaling(Options& options, const std::function<Expr(Expr)>& wanted) {
  return [wanted, axes = read_axes(options, 0)](Expr weight) {
    const Expr length = sqrt(sum(square(weight), axes, true));
    const Expr divisor = length + 1e-7;
    return weight * (wanted(length) / divisor);
  };
}

Constraint read_max_norm(Options& options) {
  const double most = options.number("max_value", 2, kNonNegative);
  return rescaling(options, [=](Expr length) { return minimum(length, most); });
}

Constraint read_min_max_norm(Options& options) {
  const double least = options.number("min_value", 0, kNonNegative);
  const double most = options.number("max_value", 1, kNonNegative);
  const double rate = options.number("rate", 1, kZeroToOne);
  return rescaling(options, [=](Expr length) { return lerp(length, clip(length, least, most), rate); });
}

}  // namespace

const Catalog<Regularizer>& regularizers() {
  static const Catalog<Regularizer> catalog(
      "regularizer", {
                         {{"l2"}, [](Options& o) { return penalty(0, o.number("l2", 0.01, kNonNegative)); }},
                         {{"l1"}, [](Options& o) { return penalty(o.number("l1", 0.01, kNonNegative), 0); }},
                         {{"l1_l2"}, read_l1_l2},
                     });
  return catalog;
}

const Catalog<Constraint>& constraints() {
  static const Catalog<Constraint> catalog(
      "constraint",
      {
          {{"max_norm"}, read_max_norm},
          {{"min_max_norm"}, read_min_max_norm},
          {{"unit_norm"},
           [](Options& o) { return rescaling(o, [](Expr length) { return constant(length.graph(), 1); }); }},
          {{"non_neg"}, [](Options&) { return Constraint(relu); }},
      });
  return catalog;
}

Regularizer read_regularizer(Options& options, std::string_view name) {
  return regularizers().read(options, name, "l1_l2");
}

WeightOptions::WeightOptions(Options& options, const std::string& weight, const std::string& default_initializer)
    : name(weight),
      initializer(initializers().read(options, weight + "_initializer", default_initializer)),
      regularizer(read_regularizer(options, weight + "_regularizer")) {
  if (const auto given = options.optional(weight + "_constraint", constraints().reference()))
    constraint = constraints().read(*given);
}

WeightOptions WeightOptions::of_part(const std::string& part) const {
  WeightOptions options = *this;
  options.name = part + "." + name;
  return options;
}

}  // namespace tapdbg
