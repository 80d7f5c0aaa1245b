// PyTorch's optimizers, which differ from Keras's in defaults, in where epsilon stands and in what they keep.

#include "tapdbg/graph/ops.h"
#include "tapdbg/nn/optimizers.h"

namespace tapdbg {
namespace {

// A decay rate that a scheduler may change. PyTorch takes 1 - rate in double precision, and so does this for a number.
class Decay {
 public:
  Decay(Options& options, std::string_view name, double fallback) : number_(fallback) {
    const auto given = options.optional(name, R"({"type":["number","string"],"minimum":0,"maximum":1})");
    if (given && given->is_text()) expression_ = Expression::parse(given->text(), given->key());
    if (given && !given->is_text()) number_ = given->number(kZeroToOne);
  }

  bool is_zero() const { return !expression_ && number_ == 0; }
  Expr rate(const UpdateContext& d) const {
    return expression_ ? d.evaluate(*expression_) : constant(graph(d), number_);
  }
  Expr rest(const UpdateContext& d) const { return expression_ ? 1 - rate(d) : constant(graph(d), 1 - number_); }
  // 1 - rate ** iteration, which float32 could not give by subtracting.
  Expr correction(const UpdateContext& d) const { return -expm1(d.iteration * log1p(-rest(d))); }
  Expr average(const UpdateContext& d, const std::string& slot, Expr value) const {
    return d.slot(slot, 0, [&](Expr past) { return lerp(past, value, rest(d)); });
  }

 private:
  static Graph& graph(const UpdateContext& d) { return d.gradient.graph(); }

  double number_;
  std::optional<Expression> expression_;
};

// What to add to the weight. The stride is minus the learning rate.
using Descent = std::function<Expr(const UpdateContext&, Expr gradient, Expr stride)>;

Descent read_torch_sgd(Options& options) {
  const Decay momentum(options, "momentum", 0);
  const double dampening = options.number("dampening", 0, kZeroToOne);
  const bool nesterov = options.flag("nesterov", false);
  return [=](const UpdateContext& d, Expr gradient, Expr stride) {
    if (momentum.is_zero()) return gradient * stride;
    const Expr rate = momentum.rate(d);
    const Expr added = dampening == 0 ? gradient : gradient * where(d.iteration > 1, 1 - dampening, 1);
    const Expr buffer = d.slot("momentum_buffer", 0, [&](Expr past) { return past * rate + added; });
    return (nesterov ? gradient + buffer * rate : buffer) * stride;
  };
}

struct TorchMoments {
  explicit TorchMoments(Options& options)
      : first(options, "beta_1", 0.9),
        second(options, "beta_2", 0.999),
        eps(options.number("eps", 1e-8, kNonNegative)) {}
  Decay first;
  Decay second;
  double eps;
};

Descent read_torch_adam(Options& options) {
  const TorchMoments beta(options);
  const bool amsgrad = options.flag("amsgrad", false);
  return [=](const UpdateContext& d, Expr gradient, Expr stride) {
    // With both corrections in the scalars, the rest has the form of Keras's Adam, and runs on its kernel.
    const Expr root = sqrt(beta.second.correction(d));
    const Expr eps = root * beta.eps;
    const Expr rate = stride / beta.first.correction(d) * root;
    const Expr m = beta.first.average(d, "exp_avg", gradient);
    Expr v = beta.second.average(d, "exp_avg_sq", square(gradient));
    if (amsgrad) v = d.slot("max_exp_avg_sq", 0, [&](Expr past) { return maximum(past, v); });
    const Expr size = sqrt(v) + eps;
    return m * rate / size;
  };
}

Descent read_torch_adamax(Options& options) {
  return [beta = TorchMoments(options)](const UpdateContext& d, Expr gradient, Expr stride) {
    const Expr scale = stride / beta.first.correction(d);
    const Expr m = beta.first.average(d, "exp_avg", gradient);
    const Expr size = abs(gradient) + beta.eps;
    const Expr u = d.slot("exp_inf", 0, [&](Expr past) { return maximum(past * beta.second.rate(d), size); });
    return m * scale / u;
  };
}

Descent read_torch_nadam(Options& options) {
  const TorchMoments beta(options);
  const double momentum_decay = options.number("momentum_decay", 4e-3, kNonNegative);
  return [=](const UpdateContext& d, Expr gradient, Expr stride) {
    const Expr rate = beta.first.rate(d);
    const auto momentum_at = [&](Expr step) { return rate * (1 - 0.5 * pow(0.96, step * momentum_decay)); };
    const Expr now = momentum_at(d.iteration);
    const Expr next = momentum_at(d.iteration + 1);
    const Expr product = d.shared_slot("mu_product", 1, [&](Expr past) { return past * now; });
    const Expr unbiased = 1 - product;
    const Expr of_gradient = (1 - now) / unbiased;
    const Expr of_mean = next / (1 - product * next);
    const Expr m = beta.first.average(d, "exp_avg", gradient);
    const Expr v = beta.second.average(d, "exp_avg_sq", square(gradient));
    const Expr size = sqrt(v / beta.second.correction(d)) + beta.eps;
    const Expr ahead = m * of_mean;
    return (gradient * of_gradient + ahead) / size * stride;
  };
}

Descent read_torch_radam(Options& options) {
  return [beta = TorchMoments(options)](const UpdateContext& d, Expr gradient, Expr stride) {
    const Expr correction = beta.second.correction(d);
    const Expr rest = beta.second.rest(d);
    const Expr longest = 2 / rest - 1;
    // The length of the moving average is 2/rest - 1 - 2t/expm1(u), with u = -t log(beta). Its first and last terms
    // nearly cancel at first, so there it comes from the series of u/expm1(u).
    const Expr log_rate = -log1p(-rest);
    const Expr u = d.iteration * log_rate;
    const Expr u2 = square(u);
    const Expr early = d.iteration * (1 - u * (1.0 / 6 - u2 * (1.0 / 360 - u2 / 15120)));
    const Expr offset = rest / 6;
    const Expr growth = expm1(u);
    const Expr late = longest - 2 * d.iteration / growth;
    const Expr series = early + offset;
    const Expr length = where(u < 0.5, series, late);
    const Expr safe = maximum(length, 5);
    const auto moments = [](Expr n) {
      const Expr less = n - 4;
      return less * (n - 2) / n;
    };
    const Expr of_longest = moments(longest);
    const Expr rectified = sqrt(moments(safe) / of_longest * correction);
    const Expr scale = 1 / beta.first.correction(d);
    const Expr m = beta.first.average(d, "exp_avg", gradient) * scale;
    const Expr v = beta.second.average(d, "exp_avg_sq", square(gradient));
    const Expr adaptive = rectified / (sqrt(v) + beta.eps);
    return m * where(length > 5, adaptive, 1) * stride;
  };
}

Descent read_torch_rmsprop(Options& options) {
  const Decay alpha(options, "alpha", 0.99);
  const double eps = options.number("eps", 1e-8, kNonNegative);
  const Decay momentum(options, "momentum", 0);
  const bool centered = options.flag("centered", false);
  return [=](const UpdateContext& d, Expr gradient, Expr stride) {
    Expr spread = alpha.average(d, "square_avg", square(gradient));
    if (centered) spread = spread - square(alpha.average(d, "grad_avg", gradient));
    const Expr scaled = gradient / (sqrt(spread) + eps);
    if (momentum.is_zero()) return scaled * stride;
    return d.slot("momentum_buffer", 0, [&](Expr past) { return past * momentum.rate(d) + scaled; }) * stride;
  };
}

Descent read_torch_adagrad(Options& options) {
  const double lr_decay = options.number("lr_decay", 0, kNonNegative);
  const double initial = options.number("initial_accumulator_value", 0, kNonNegative);
  const double eps = options.number("eps", 1e-10, kNonNegative);
  return [=](const UpdateContext& d, Expr gradient, Expr stride) {
    const Expr slowing = stride / ((d.iteration - 1) * lr_decay + 1);
    const Expr total = d.slot("sum", initial, [&](Expr past) { return past + square(gradient); });
    const Expr size = sqrt(total) + eps;
    return gradient * slowing / size;
  };
}

Descent read_torch_adadelta(Options& options) {
  const Decay rho(options, "rho", 0.9);
  const double eps = options.number("eps", 1e-6, kNonNegative);
  return [=](const UpdateContext& d, Expr gradient, Expr stride) {
    const Expr size = sqrt(rho.average(d, "square_avg", square(gradient)) + eps);
    Expr delta;
    d.slot("acc_delta", 0, [&](Expr past) {
      delta = sqrt(past + eps) / size * gradient;
      const Expr rest = rho.rest(d);
      return lerp(past, square(delta), rest);
    });
    return delta * stride;
  };
}

Optimizer torch_optimizer(Options& options, Descent (*read)(Options&), double learning_rate, bool decoupled = false) {
  const Descent descent = read(options);
  const double weight_decay = options.number("weight_decay", decoupled ? 0.01 : 0, kNonNegative);
  decoupled = options.flag("decoupled_weight_decay", decoupled);
  const bool maximize = options.flag("maximize", false);
  const auto rule = [=](const UpdateContext& d) {
    Expr gradient = maximize ? -d.gradient : d.gradient;
    if (!decoupled && weight_decay > 0) gradient = gradient + d.weight * weight_decay;
    return descent(d, gradient, -d.learning_rate);
  };
  return {.rule = rule,
          .learning_rate = read_learning_rate(options, learning_rate),
          .weight_decay = decoupled ? weight_decay : 0};
}

}  // namespace

OptimizerKinds torch_optimizers() {
  return {
      {{"torch_sgd"}, [](Options& o) { return torch_optimizer(o, read_torch_sgd, 0.001); }},
      {{"torch_adam"}, [](Options& o) { return torch_optimizer(o, read_torch_adam, 0.001); }},
      {{"torch_adamw"}, [](Options& o) { return torch_optimizer(o, read_torch_adam, 0.001, /*decoupled=*/true); }},
      {{"torch_adamax"}, [](Options& o) { return torch_optimizer(o, read_torch_adamax, 0.002); }},
      {{"torch_nadam"}, [](Options& o) { return torch_optimizer(o, read_torch_nadam, 0.002); }},
      {{"torch_radam"}, [](Options& o) { return torch_optimizer(o, read_torch_radam, 0.001); }},
      {{"torch_rmsprop"}, [](Options& o) { return torch_optimizer(o, read_torch_rmsprop, 0.01); }},
      {{"torch_adagrad"}, [](Options& o) { return torch_optimizer(o, read_torch_adagrad, 0.01); }},
      {{"torch_adadelta"}, [](Options& o) { return torch_optimizer(o, read_torch_adadelta, 1); }},
  };
}

}  // namespace tapdbg
