#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tapdbg/engine/trainer.h"
#include "tapdbg/rows/sample_losses.h"
#include "tapdbg/rows/sample_order.h"
#include "tapdbg/watch/probe.h"
#include "tapdbg/watch/query.h"

namespace tapdbg {

// A watch that has a value for each sample.
struct RowWatch {
  // The class that such a value names or predicts. Null if it has none.
  const std::string* class_of(const TensorView& value) const;

  Query query;
  Shape shape;                           // Of one sample's value.
  std::span<const std::string> columns;  // Along its last axis, if they have names.
  std::span<const std::string> class_names;
  bool is_score = false;  // It has a score for each class, or the probability of the second of two. Else a class id.
};

// Computes watches on rows, batch by batch, in inference mode and with the trainer's weights as they are.
class RowValues {
 public:
  // Without `watches`: the targets, the predictions and the losses, as far as the step and the rows have them.
  RowValues(Trainer& trainer, const ProbeRows& rows, const std::vector<std::string>& watches);

  const std::vector<RowWatch>& watches() const { return watches_; }
  // Of the first loss, if it has a value for each of these rows.
  std::optional<std::string> loss_name();
  // The first input, if samples are images; or the layer that gives it that shape.
  std::optional<std::string> image_name();
  void add_watch(const std::string& text);
  // An expression, or a watch's label, that gives each row one number. A loss with several gives their mean.
  void rank_by(const std::string& text);

  // Computes the batch that holds the sample at `index`, unless that is the latest. Samples must come in order.
  void go_to(int64_t index);
  int64_t row() const { return program_->outputs()[0].integers()[offset_]; }
  double rank() const { return program_->outputs().back().at(offset_); }
  std::vector<Tensor> values() const;

 private:
  std::optional<RowWatch> for_each_sample(const Query& query);
  RowWatch required(const Query& query, const std::string& flag);
  Program* program_for(int64_t batch_size);

  Trainer& trainer_;
  const ProbeRows& rows_;
  Calendar batches_;
  std::unique_ptr<StepGraph> step_;
  std::unique_ptr<StepGraph> larger_;  // For one sample more, which shows what follows the batch. It may not exist.
  SampleOrder order_;
  SampleLosses losses_;
  std::vector<RowWatch> watches_;
  std::optional<RowWatch> ranking_;

  std::map<int64_t, Program> programs_;  // By batch size.
  Program* program_ = nullptr;
  int64_t batch_ = 0;  // Of the calendar's first pass, from 0.
  int64_t first_ = 0;  // The samples that the program holds.
  int64_t end_ = 0;
  int64_t offset_ = 0;
};

}  // namespace tapdbg
