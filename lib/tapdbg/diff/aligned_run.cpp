#include "tapdbg/diff/aligned_run.h"

#include <algorithm>
#include <list>

#include "tapdbg/base/interrupt.h"
#include "tapdbg/base/log.h"
#include "tapdbg/base/text.h"
#include "tapdbg/diff/aligned_items.h"
#include "tapdbg/terminal/progress.h"

namespace tapdbg {
namespace {

Sides<StepVariant> variants_of(const Trainer& a, const Trainer& b, int64_t step) {
  Sides<StepVariant> variants{a.variant_of_step(step), b.variant_of_step(std::max(step, b.calendar().first_step()))};
  variants[1].batch_size = variants[0].batch_size;
  return variants;
}

align::ForwardPass first_pass_of_b(Trainer& b, StepVariant variant) {
  try {
    return {b, variant};
  } catch (const InputError& error) {
    throw InputError("--align: B cannot run on A's batches of {}; give both one batch size ({})",
                     counted(variant.batch_size, "row"), error.what());
  }
}

std::vector<std::string> all_names(const align::ForwardPass& pass) {
  std::vector<std::string> names;
  for (const Name& name : pass.step().names.names()) names.push_back(name.text);
  for (const align::Stored& weight : pass.weights())
    if (weight.changed && !weight.trained) names.push_back(weight.name + ".update");
  return names;
}

void say_what_is_left(const align::Alignment& alignment) {
  const align::Feeds& feeds = alignment.feeds();
  std::ranges::for_each(feeds.warnings, log_warning);
  if (!feeds.unpaired[0].empty())
    log_warning("nothing in B takes these fields or draws of A: " + join(feeds.unpaired[0]));
  if (!feeds.unpaired[1].empty())
    log_warning("A has nothing for these fields or draws of B, which keep B's own values: " + join(feeds.unpaired[1]));
  if (alignment.parts(0).pass().trainer().validation_batches() > 0)
    log_note("validation is not compared, only training steps");
  const Sides<size_t> losses{alignment.parts(0).pass().losses().size(), alignment.parts(1).pass().losses().size()};
  if (losses[0] != losses[1])
    log_warning(fmt::format("the number of losses in a step is {} in A and {} in B", losses[0], losses[1]));
}

// B's rates and the like are listed for its own steps, and it has none for later ones.
int64_t last_aligned_step(Run& a, Run& b) {
  const Data* data = b.trainer().data();
  if (data == nullptr || data->per_step() == nullptr || b.last_step() >= a.last_step()) return a.last_step();
  log_note(fmt::format("comparing up to step {}, the last for which B has its own values", b.last_step()));
  return b.last_step();
}

}  // namespace

void compare_aligned(Run& a, Run& b, Comparison& comparison) {
  for (Run* run : {&a, &b}) {
    run->keep_no_states();
    // B needs no data of its own, and an imported model may have none.
    if (run == &a || !run->trainer().spec().step.trains()) run->trainer().require_trainable();
    run->seek(run->first_step() - 1);
  }
  Trainer& leader = a.trainer();
  const int64_t first = a.first_step();
  const auto moment_at = [&](int64_t step) { return Moment{Phase::train, leader.calendar().epoch_of(step), step}; };
  const Sides<StepVariant> first_variants = variants_of(leader, b.trainer(), first);
  align::ForwardPass first_of_a(leader, first_variants[0]);
  align::ForwardPass first_of_b = first_pass_of_b(b.trainer(), first_variants[1]);
  comparison.rules().require_use(all_names(first_of_a), all_names(first_of_b));
  first_of_b.fill_with_first_batch();
  first_of_b.fill_for_step(first);
  const align::Alignment alignment(first_of_a, first_of_b,
                                   [&](const std::string& name) { return comparison.rules().in_b(name); });
  first_of_a.want({});  // Frees the memory of their values.
  first_of_b.want({});
  say_what_is_left(alignment);
  const std::vector<AlignedItem> items = list_aligned_items(alignment, moment_at(first), comparison);
  Conventions conventions(alignment);

  std::list<AlignedStep> known;
  const int64_t last = last_aligned_step(a, b);
  Progress progress("step", last);
  for (int64_t step = first; step <= std::min(last, a.last_step()); ++step) {
    check_interrupt();
    const Sides<StepVariant> variants = variants_of(leader, b.trainer(), step);
    auto both = std::ranges::find(known, variants, &AlignedStep::variants);
    try {
      if (both == known.end()) both = known.emplace(both, alignment, items, variants);
    } catch (const InputError& error) {
      if (step == first) throw;
      return log_warning(fmt::format("the comparison ends before step {}, at a batch of {}: {}", step,
                                     counted(variants[0].batch_size, "row"), error.what()));
    }
    const std::vector<Sides<Tensor>> readings = both->run(step, conventions);
    for (size_t i = 0; i < items.size(); ++i) {
      const auto reading = [&](size_t side) {
        return Reading{{moment_at(step), items[i].name, readings[i].at(side).view()}};
      };
      comparison.add_pair(reading(0), reading(1), 2 * static_cast<int64_t>(i) + 1);
    }
    if (!leader.train()) return log_warning(fmt::format("the comparison ends at step {}, where A is not finite", step));
    progress.update(step);
  }
}

}  // namespace tapdbg
