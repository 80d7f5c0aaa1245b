// The optimizers of Keras 3.

#include <algorithm>
#include <cmath>

#include "tapdbg/graph/arrays.h"
#include "tapdbg/nn/optimizers.h"

namespace tapdbg {
namespace {

// A slot that follows `value`, keeping the share `decay` of its past.
Expr average(const UpdateContext& d, const std::string& name, Expr value, double decay) {
  return d.slot(name, 0, [&](Expr past) { return lerp(past, value, 1 - decay); });
}

double read_epsilon(Options& options) { return options.number("epsilon", 1e-7, kNonNegative); }

struct Betas {
  explicit Betas(Options& options, const std::string& prefix = "")
      : first(options.number(prefix + "beta_1", 0.9, kZeroToBelowOne)),
        second(options.number(prefix + "beta_2", 0.999, kZeroToBelowOne)),
        epsilon(read_epsilon(options)) {}
  double first;
  double second;
  double epsilon;
};

UpdateRule read_sgd(Options& options) {
  const double momentum = options.number("momentum", 0, kZeroToOne);
  const bool nesterov = options.flag("nesterov", false);
  return [=](const UpdateContext& d) {
    const Expr descent = d.gradient * -d.learning_rate;
    if (momentum == 0) return descent;
    const Expr velocity = d.slot("momentum", 0, [&](Expr past) { return past * momentum + descent; });
    return nesterov ? velocity * momentum + descent : velocity;
  };
}

Expr adam_update(const UpdateContext& d, const Betas& beta, bool amsgrad) {
  const Expr m_bias = 1 - pow(beta.first, d.iteration);
  const Expr v_bias = sqrt(1 - pow(beta.second, d.iteration));
  const Expr rate = -d.learning_rate * v_bias / m_bias;
  const Expr m = average(d, "m", d.gradient, beta.first);
  Expr v = average(d, "v", d.parts.sum_of(square), beta.second);
  if (amsgrad) v = d.slot("v_max", 0, [&](Expr past) { return maximum(past, v); });
  const Expr size = sqrt(v) + beta.epsilon;
  return m * rate / size;
}

UpdateRule read_adam(Options& options) {
  const Betas beta(options);
  return
      [=, amsgrad = options.flag("amsgrad", false)](const UpdateContext& d) { return adam_update(d, beta, amsgrad); };
}

UpdateRule read_adamax(Options& options) {
  return [beta = Betas(options)](const UpdateContext& d) {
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
  return [beta = Betas(options)](const UpdateContext& d) {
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
  return [=](const UpdateContext& d) {
    Expr spread = average(d, "velocity", d.parts.sum_of(square), rho);
    if (centered) spread = spread - square(average(d, "average_gradient", d.gradient, rho));
    const Expr size = sqrt(spread + epsilon);
    const Expr increment = d.gradient * d.learning_rate / size;
    return -(momentum == 0 ? increment : d.slot("momentum", 0, [&](Expr past) { return past * momentum + increment; }));
  };
}

UpdateRule read_adagrad(Options& options) {
  const double initial = options.number("initial_accumulator_value", 0.1, kNonNegative);
  return [=, epsilon = read_epsilon(options)](const UpdateContext& d) {
    const Expr rate = -d.learning_rate;
    const Expr total = d.slot("accumulator", initial, [&](Expr past) { return past + d.parts.sum_of(square); });
    const Expr size = sqrt(total + epsilon);
    return d.gradient * rate / size;
  };
}

UpdateRule read_adadelta(Options& options) {
  const double rho = options.number("rho", 0.95, kZeroToOne);
  return [=, epsilon = read_epsilon(options)](const UpdateContext& d) {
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

UpdateRule read_lion(Options& options) {
  const double first = options.number("beta_1", 0.9, kZeroToOne);
  const double second = options.number("beta_2", 0.99, kZeroToOne);
  return [=](const UpdateContext& d) {
    Expr direction;
    d.slot("momentum", 0, [&](Expr past) {
      direction = sign(lerp(past, d.gradient, 1 - first));
      return lerp(past, d.gradient, 1 - second);
    });
    return direction * -d.learning_rate;
  };
}

Expr length_of(Expr a) { return sqrt(sum(square(a))); }

// Adam's direction, at a length in proportion to the weight's.
UpdateRule read_lamb(Options& options) {
  return [beta = Betas(options)](const UpdateContext& d) {
    const Expr m_bias = 1 - pow(beta.first, d.iteration);
    const Expr v_bias = 1 - pow(beta.second, d.iteration);
    const Expr m = average(d, "m", d.gradient, beta.first) / m_bias;
    const Expr direction = m / (sqrt(average(d, "v", d.parts.sum_of(square), beta.second) / v_bias) + beta.epsilon);
    const Expr wanted = length_of(d.decayed_weight());
    const Expr found = length_of(direction);
    const Expr usable = minimum(wanted, found) > 0;
    const Expr divisor = where(usable, found, 1);
    return direction * -(where(usable, wanted, 1) / divisor * d.learning_rate);
  };
}

// The second moment of a matrix is kept as the product of a mean for each row and one for each column.
UpdateRule read_adafactor(Options& options) {
  const double decay = options.number("beta_2_decay", -0.8);
  const double least_square = options.number("epsilon_1", 1e-30, kNonNegative);
  const double least_size = options.number("epsilon_2", 1e-3, kNonNegative);
  const double threshold = options.number("clip_threshold", 1, kNonNegative);
  options.flag("relative_step", true);  // Keras caps the rate at 1 / sqrt(step) either way.
  return [=](const UpdateContext& d) {
    const Expr share = pow(d.iteration, decay);
    const Expr bare_squares = d.parts.sum_of(square);
    const Expr squares = bare_squares + least_square;
    const auto follow = [&](const std::string& name, Expr value) {
      return d.shaped_slot(name, value.shape(), 0, [&](Expr past) { return lerp(past, value, share); });
    };
    const auto factored = [&](Expr) {
      const Expr rows = follow("r", mean(squares, {-1}));
      const Expr columns = expand_dims(follow("c", mean(squares, {-2})), -2);
      return expand_dims(rows / mean(rows, {-1}, true), -1) * columns;
    };
    const Expr v = squares.rank() < 2 ? follow("v", squares) : d.slot("v", 0, factored);
    const Expr direction = d.gradient / sqrt(v);
    const Expr excess = maximum(1, sqrt(mean(bare_squares / v)) / threshold);
    const Expr rate = minimum(d.learning_rate, 1 / sqrt(d.iteration));
    return direction * -(maximum(least_size, sqrt(mean(square(d.decayed_weight())))) * rate / excess);
  };
}

// Follow the regularized leader (McMahan and others, 2013). It works out the new weight itself, not a change.
UpdateRule read_ftrl(Options& options) {
  const double power = -options.number("learning_rate_power", -0.5, {.max = 0});
  const double initial = options.number("initial_accumulator_value", 0.1, kNonNegative);
  const double l1 = options.number("l1_regularization_strength", 0, kNonNegative);
  const double l2 = options.number("l2_regularization_strength", 0, kNonNegative);
  const double shrinkage = options.number("l2_shrinkage_regularization_strength", 0, kNonNegative);
  const double beta = options.number("beta", 0);
  return [=](const UpdateContext& d) {
    const Expr weight = d.decayed_weight();
    Expr old_scale;
    const Expr total = d.slot("accumulator", initial, [&](Expr past) {
      old_scale = pow(past, power);
      return past + d.parts.sum_of(square);
    });
    const Expr scale = pow(total, power);
    const Expr pull = (scale - old_scale) / d.learning_rate * weight;
    const Expr change = d.gradient + 2 * shrinkage * weight - pull;
    const Expr linear = d.slot("linear", 0, [&](Expr past) { return past + change; });
    const Expr quadratic = (scale + beta) / d.learning_rate + 2 * l2;
    return (clip(linear, -l1, l1) - linear) / quadratic - weight;
  };
}

// Steps of Newton and Schulz's iteration, which bring all singular values of a matrix near 1.
struct Orthogonalization {
  explicit Orthogonalization(Options& options)
      : a(options.number("muon_a", 3.4445)),
        b(options.number("muon_b", -4.775)),
        c(options.number("muon_c", 2.0315)),
        steps(options.integer("ns_steps", 5, 0, 100)) {}

  Expr operator()(Expr x) const {
    if (x.shape()[0] > x.shape()[1]) return swapaxes((*this)(swapaxes(x, 0, 1)), 0, 1);
    x = x / (length_of(x) + 1e-7);
    for (int64_t step = 0; step < steps; ++step) {
      const Expr gram = matmul_transposed(x, false, x, true);
      const Expr higher = c * matmul(gram, gram);
      const Expr correction = matmul(b * gram + higher, x);
      x = a * x + correction;
    }
    return x;
  }

  double a;
  double b;
  double c;
  int64_t steps;
};

// For matrices, momentum made orthogonal. Other weights get AdamW, with a weight decay of their own.
UpdateRule read_muon(Options& options) {
  const Betas beta(options, "adam_");
  const double adam_decay =
      options.number("adam_weight_decay", options.is_null("adam_weight_decay") ? 0 : 0.004, kNonNegative);
  const double adam_share = options.number("adam_lr_ratio", 1, kNonNegative);
  const double momentum = options.number("momentum", 0.95, kZeroToOne);
  const bool nesterov = options.flag("nesterov", true);
  const double rms_rate = options.number("rms_rate", 0.2, kNonNegative);
  const bool scaled = !options.is_null("rms_rate");
  const Orthogonalization orthogonalized(options);
  std::vector<std::string> excluded;  // Parts of the names of weights.
  if (options.flag("exclude_embeddings", true)) excluded.emplace_back("embedding");
  if (const auto layers = options.optional("exclude_layers", R"({"type":"array","items":{"type":"string"}})"))
    for (const Setting& layer : layers->items()) excluded.push_back(layer.text());
  return [=](const UpdateContext& d) {
    const auto is_named = [&](const std::string& part) { return d.weight_name.find(part) != std::string::npos; };
    if (d.weight.rank() != 2 || std::ranges::any_of(excluded, is_named)) {
      const Expr own_decay = d.learning_rate * adam_decay;
      const Expr decay_change = d.weight * (d.decay ? d.decay - own_decay : -own_decay);
      return adam_update(d, beta, false) * adam_share + decay_change;
    }
    const Expr m = d.slot("m", 0, [&](Expr past) { return past * momentum + d.gradient; });
    const Expr direction = orthogonalized(nesterov ? d.gradient + m * momentum : m);
    const double scale = scaled ? rms_rate * std::sqrt(static_cast<double>(std::ranges::max(m.shape()))) : 1;
    return direction * (d.learning_rate * -scale);
  };
}

// Adds the options that all of them have.
Optimizer keras_optimizer(Options& options, UpdateRule (*read)(Options&), double learning_rate,
                          double weight_decay = 0) {
  Optimizer optimizer{read(options)};
  optimizer.learning_rate = read_learning_rate(options, learning_rate);
  optimizer.weight_decay = options.number("weight_decay", weight_decay, kNonNegative);
  optimizer.clipnorm = options.number("clipnorm", 0, kNonNegative);
  optimizer.clipvalue = options.number("clipvalue", 0, kNonNegative);
  optimizer.global_clipnorm = options.number("global_clipnorm", 0, kNonNegative);
  if ((optimizer.clipnorm > 0) + (optimizer.clipvalue > 0) + (optimizer.global_clipnorm > 0) > 1)
    throw InputError("{}: give only one of clipnorm, clipvalue and global_clipnorm", options.key());
  return optimizer;
}  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): it loses track of a std::function in an aggregate.

}  // namespace

OptimizerKinds keras_optimizers() {
  return {
      {{"adam"}, [](Options& o) { return keras_optimizer(o, read_adam, 0.001); }},
      {{"adamw"}, [](Options& o) { return keras_optimizer(o, read_adam, 0.001, 0.004); }},
      {{"sgd"}, [](Options& o) { return keras_optimizer(o, read_sgd, 0.01); }},
      {{"rmsprop"}, [](Options& o) { return keras_optimizer(o, read_rmsprop, 0.001); }},
      {{"adagrad"}, [](Options& o) { return keras_optimizer(o, read_adagrad, 0.001); }},
      {{"adadelta"}, [](Options& o) { return keras_optimizer(o, read_adadelta, 0.001); }},
      {{"adamax"}, [](Options& o) { return keras_optimizer(o, read_adamax, 0.001); }},
      {{"nadam"}, [](Options& o) { return keras_optimizer(o, read_nadam, 0.001); }},
      {{"lion"}, [](Options& o) { return keras_optimizer(o, read_lion, 0.001); }},
      {{"lamb"}, [](Options& o) { return keras_optimizer(o, read_lamb, 0.001); }},
      {{"adafactor"}, [](Options& o) { return keras_optimizer(o, read_adafactor, 0.001); }},
      {{"ftrl"}, [](Options& o) { return keras_optimizer(o, read_ftrl, 0.001); }},
      {{"muon"}, [](Options& o) { return keras_optimizer(o, read_muon, 0.001, 0.004); }},
  };
}

}  // namespace tapdbg
