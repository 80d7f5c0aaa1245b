#include "tapdbg/nn/optimizers.h"

#include "tapdbg/graph/ops.h"

namespace tapdbg {
namespace {

// A slot that follows `value`, keeping the share `decay` of its past.
Expr average(const Descent& d, const std::string& name, Expr value, double decay) {
  return d.slot(name, 0, [&](Expr past) { return lerp(past, value, 1 - decay); });
}

double read_epsilon(Options& options) { return options.number("epsilon", 1e-7, kNonNegative); }

struct Betas {
  explicit Betas(Options& options)
      : first(options.number("beta_1", 0.9, kZeroToBelowOne)),
        second(options.number("beta_2", 0.999, kZeroToBelowOne)),
        epsilon(read_epsilon(options)) {}
  double first;
  double second;
  double epsilon;
};

UpdateRule read_sgd(Options& options) {
  const double momentum = options.number("momentum", 0, kZeroToOne);
  const bool nesterov = options.flag("nesterov", false);
  return [=](const Descent& d) {
    const Expr descent = d.gradient * -d.learning_rate;
    if (momentum == 0) return descent;
    const Expr velocity = d.slot("momentum", 0, [&](Expr past) { return past * momentum + descent; });
    return nesterov ? velocity * momentum + descent : velocity;
  };
}

UpdateRule read_adam(Options& options) {
  const Betas beta(options);
  const bool amsgrad = options.flag("amsgrad", false);
  return [=](const Descent& d) {
    const Expr m_bias = 1 - pow(beta.first, d.iteration);
    const Expr v_bias = sqrt(1 - pow(beta.second, d.iteration));
    const Expr rate = -d.learning_rate * v_bias / m_bias;
    const Expr m = average(d, "m", d.gradient, beta.first);
    Expr v = average(d, "v", d.parts.sum_of(square), beta.second);
    if (amsgrad) v = d.slot("v_max", 0, [&](Expr past) { return maximum(past, v); });
    const Expr size = sqrt(v) + beta.epsilon;
    return m * rate / size;
  };
}

UpdateRule read_adamax(Options& options) {
  return [beta = Betas(options)](const Descent& d) {
    const Expr m_bias = 1 - pow(beta.first, d.iteration);
    const Expr rate = -d.learning_rate / m_bias;
    const Expr m = average(d, "m", d.gradient, beta.first);
    const Expr u = d.slot("u", 0, [&](Expr past) {
      const Expr magnitude = d.parts.sum_of(abs);
      return maximum(past * beta.second, magnitude);
    });
    const Expr size = u + beta.epsilon;
    return m * rate / size;
  };
}

UpdateRule read_nadam(Options& options) {
  return [beta = Betas(options)](const Descent& d) {
    const auto momentum_at = [&](Expr iteration) { return beta.first * (1 - 0.5 * pow(0.96, iteration)); };
    const Expr now = momentum_at(d.iteration);
    const Expr next = momentum_at(d.iteration + 1);
    const Expr product = d.shared_slot("u_product", 1, [&](Expr past) { return past * now; });
    const Expr m_bias = 1 - product * next;
    const Expr m_rate = -d.learning_rate * next / m_bias;
    const Expr gradient_bias = 1 - product;
    const Expr gradient_share = 1 - now;
    const Expr gradient_rate = -d.learning_rate * gradient_share / gradient_bias;
    const Expr v_scale = 1 / (1 - pow(beta.second, d.iteration));
    const Expr m = average(d, "m", d.gradient, beta.first);
    const Expr v = average(d, "v", d.parts.sum_of(square), beta.second);
    const Expr size = sqrt(v * v_scale) + beta.epsilon;
    const Expr ahead = d.gradient * gradient_rate;
    return (m * m_rate + ahead) / size;
  };
}

UpdateRule read_rmsprop(Options& options) {
  const double rho = options.number("rho", 0.9, kZeroToOne);
  const double momentum = options.number("momentum", 0, kZeroToOne);
  const double epsilon = read_epsilon(options);
  const bool centered = options.flag("centered", false);
  return [=](const Descent& d) {
    Expr spread = average(d, "velocity", d.parts.sum_of(square), rho);
    if (centered) spread = spread - square(average(d, "average_gradient", d.gradient, rho));
    const Expr size = sqrt(spread + epsilon);
    const Expr increment = d.gradient * d.learning_rate / size;
    return -(momentum == 0 ? increment : d.slot("momentum", 0, [&](Expr past) { return past * momentum + increment; }));
  };
}

UpdateRule read_adagrad(Options& options) {
  const double initial = options.number("initial_accumulator_value", 0.1, kNonNegative);
  return [=, epsilon = read_epsilon(options)](const Descent& d) {
    const Expr rate = -d.learning_rate;
    const Expr total = d.slot("accumulator", initial, [&](Expr past) { return past + d.parts.sum_of(square); });
    const Expr size = sqrt(total + epsilon);
    return d.gradient * rate / size;
  };
}

UpdateRule read_adadelta(Options& options) {
  const double rho = options.number("rho", 0.95, kZeroToOne);
  return [=, epsilon = read_epsilon(options)](const Descent& d) {
    const Expr rate = -d.learning_rate;
    const Expr squares = d.parts.sum_of(square);
    const Expr gradient_size = sqrt(average(d, "accumulated_grad", squares, rho) + epsilon);
    Expr scale;
    d.slot("accumulated_delta_var", 0, [&](Expr past) {
      scale = sqrt(past + epsilon) / gradient_size;
      return lerp(past, square(scale) * squares, 1 - rho);
    });
    return d.gradient * scale * rate;
  };
}

// Adds the options that every optimizer has.
Optimizer any_optimizer(Options& options, UpdateRule (*read)(Options&), double learning_rate, double weight_decay = 0) {
  Optimizer optimizer{read(options)};
  const auto rate = options.optional("learning_rate", R"({"anyOf":[{"type":"number","minimum":0},{"type":"string"}]})");
  const bool is_text = rate && rate->is_text();
  if (rate && !is_text) learning_rate = rate->number(kNonNegative);
  optimizer.learning_rate =
      Expression::parse(is_text ? rate->text() : fmt::format("{}", learning_rate), options.key_of("learning_rate"));
  optimizer.weight_decay = options.number("weight_decay", weight_decay, kNonNegative);
  optimizer.clipnorm = options.number("clipnorm", 0, kNonNegative);
  optimizer.clipvalue = options.number("clipvalue", 0, kNonNegative);
  optimizer.global_clipnorm = options.number("global_clipnorm", 0, kNonNegative);
  if ((optimizer.clipnorm > 0) + (optimizer.clipvalue > 0) + (optimizer.global_clipnorm > 0) > 1)
    throw InputError("{}: give only one of clipnorm, clipvalue and global_clipnorm", options.key());
  return optimizer;
}

}  // namespace

void Optimizer::clip_gradients(std::vector<WeightGradient>& gradients) const {
  const auto shrinking = [](Expr squares, double most) { return most / maximum(sqrt(squares), most); };
  Expr global_scale;
  if (global_clipnorm > 0) {
    Expr squares;
    for (const WeightGradient& gradient : gradients)
      squares = squares ? squares + gradient.squared_norm() : gradient.squared_norm();
    global_scale = shrinking(squares, global_clipnorm);
  }
  for (WeightGradient& gradient : gradients) {
    if (global_scale) gradient = WeightGradient(gradient.whole() * global_scale);
    if (clipnorm > 0)
      gradient.change([scale = shrinking(gradient.squared_norm(), clipnorm)](Expr part) { return part * scale; });
    if (clipvalue > 0) gradient.change([&](Expr part) { return clip(part, -clipvalue, clipvalue); });
  }
}

const Catalog<Optimizer>& optimizers() {
  static const Catalog<Optimizer> catalog(
      "optimizer", {
                       {{"adam"}, [](Options& o) { return any_optimizer(o, read_adam, 0.001); }},
                       {{"adamw"}, [](Options& o) { return any_optimizer(o, read_adam, 0.001, 0.004); }},
                       {{"sgd"}, [](Options& o) { return any_optimizer(o, read_sgd, 0.01); }},
                       {{"rmsprop"}, [](Options& o) { return any_optimizer(o, read_rmsprop, 0.001); }},
                       {{"adagrad"}, [](Options& o) { return any_optimizer(o, read_adagrad, 0.001); }},
                       {{"adadelta"}, [](Options& o) { return any_optimizer(o, read_adadelta, 0.001); }},
                       {{"adamax"}, [](Options& o) { return any_optimizer(o, read_adamax, 0.001); }},
                       {{"nadam"}, [](Options& o) { return any_optimizer(o, read_nadam, 0.001); }},
                   });
  return catalog;
}

}  // namespace tapdbg
