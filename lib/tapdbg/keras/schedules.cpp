#include "tapdbg/keras/schedules.h"

#include <fmt/core.h>

#include <map>

namespace tapdbg {
namespace {

// Each follows the order of Keras's own arithmetic, so that a floor() changes at the same step.

double take_number(KerasObject& schedule, const std::string& option, const Json& fallback = nullptr) {
  return schedule.take(option, fallback).get<double>();
}

std::string decay_periods(KerasObject& schedule, const std::string& done) {
  const std::string periods = fmt::format("({} / {})", done, take_number(schedule, "decay_steps"));
  return schedule.take("staircase") == true ? "floor" + periods : periods;
}

std::string exponential_decay(KerasObject& schedule, const std::string& done) {
  return fmt::format("{} * {} ** {}", take_number(schedule, "initial_learning_rate"),
                     take_number(schedule, "decay_rate"), decay_periods(schedule, done));
}

std::string inverse_time_decay(KerasObject& schedule, const std::string& done) {
  return fmt::format("{} / (1 + {} * {})", take_number(schedule, "initial_learning_rate"),
                     take_number(schedule, "decay_rate"), decay_periods(schedule, done));
}

// A lookup, since nested where() calls would meet the limit on an expression's depth.
std::string piecewise_constant_decay(KerasObject& schedule, const std::string& done) {
  return fmt::format("take({}, sum({} > {}))", literal(schedule.take("values")), done,
                     literal(schedule.take("boundaries")));
}

std::string polynomial_decay(KerasObject& schedule, const std::string& done) {
  const double steps = take_number(schedule, "decay_steps");
  const std::string fraction = schedule.take("cycle") == true
                                   ? fmt::format("{0} / ({1} * maximum(1, -floor(-{0} / {1})))", done, steps)
                                   : fmt::format("minimum({0}, {1}) / {1}", done, steps);
  return fmt::format("({0} - {1}) * (1 - {2}) ** {3} + {1}", take_number(schedule, "initial_learning_rate"),
                     take_number(schedule, "end_learning_rate", 0.0001), fraction, take_number(schedule, "power", 1));
}

// From `peak` times `height` down to `peak` times the schedule's alpha, as `fraction` goes from 0 to 1.
std::string half_cosine(KerasObject& schedule, double peak, const std::string& height, const std::string& fraction) {
  const std::string wave = fmt::format("0.5 * {}(1 + cos(3.14159265 * ({})))", height, fraction);
  const double alpha = take_number(schedule, "alpha", 0);
  return alpha == 0 ? fmt::format("{} * {}", peak, wave)
                    : fmt::format("{0} * ((1 - {1}) * {2} + {1})", peak, alpha, wave);
}

std::string cosine_decay(KerasObject& schedule, const std::string& done) {
  const double initial = take_number(schedule, "initial_learning_rate");
  const double steps = take_number(schedule, "decay_steps");
  const double warmup = take_number(schedule, "warmup_steps", 0);
  const Json target = schedule.take("warmup_target");
  const double peak = target.is_null() ? initial : target.get<double>();
  if (target.is_null() || warmup == 0)
    return half_cosine(schedule, peak, "", fmt::format("minimum({0}, {1}) / {1}", done, steps));
  const std::string decay =
      half_cosine(schedule, peak, "", fmt::format("minimum({0} - {1}, {2}) / {2}", done, warmup, steps));
  return fmt::format("where({0} < {1}, ({2} - {3}) * ({0} / {1}) + {3}, {4})", done, warmup, peak, initial, decay);
}

std::string cosine_decay_restarts(KerasObject& schedule, const std::string& done) {
  const std::string periods = fmt::format("{} / {}", done, take_number(schedule, "first_decay_steps"));
  const double growth = take_number(schedule, "t_mul", 2);
  std::string restarts = fmt::format("floor({})", periods);
  std::string fraction = fmt::format("{} - {}", periods, restarts);
  if (growth != 1) {
    restarts = fmt::format("floor(log(1 - {0} * (1 - {1})) / log({1}))", periods, growth);
    fraction = fmt::format("({0} - (1 - {1} ** {2}) / (1 - {1})) / {1} ** {2}", periods, growth, restarts);
  }
  const double shrinking = take_number(schedule, "m_mul", 1);
  const std::string height = shrinking == 1 ? "" : fmt::format("{} ** {} * ", shrinking, restarts);
  return half_cosine(schedule, take_number(schedule, "initial_learning_rate"), height, fraction);
}

}  // namespace

std::string translate_schedule(KerasObject& schedule, const std::string& done) {
  static const std::map<std::string, std::string (*)(KerasObject&, const std::string&)> kSchedules{
      {"CosineDecay", cosine_decay},
      {"CosineDecayRestarts", cosine_decay_restarts},
      {"ExponentialDecay", exponential_decay},
      {"InverseTimeDecay", inverse_time_decay},
      {"PiecewiseConstantDecay", piecewise_constant_decay},
      {"PolynomialDecay", polynomial_decay},
  };
  const auto found = kSchedules.find(schedule.kind());
  if (found == kSchedules.end()) {
    schedule.refuse("the learning-rate schedule " + schedule.kind());
    return {};
  }
  std::string expression = found->second(schedule, done);
  schedule.ignore({"name"});
  schedule.finish();
  return expression;
}

}  // namespace tapdbg
