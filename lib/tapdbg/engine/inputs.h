#pragma once

#include "tapdbg/data/data.h"
#include "tapdbg/engine/run_spec.h"
#include "tapdbg/nn/step_graph.h"

// The part of a step before the model: from the fields of the batch as they are stored to x, y_true and their kin.
namespace tapdbg {

// Without data, the inputs come from the step's overrides, or take their shapes from `inputs` or `input_shape`.
void add_inputs(const RunSpec& spec, const Data* data, StepGraph& step);

// The name of the variable that holds an input's "centre" or "width" under data.normalize.
std::string normalization_variable(const FieldId& field, const std::string& part);

// The size of a batch that is made of values from outside.
int64_t batch_size_of(const std::map<std::string, Tensor>& overrides);

// Fills in the values that belong to the listed batch at `position`.
void read_per_step(const StepGraph& step, Dataset& values, int64_t position);

// Fills the step's batch from a dataset. Sample weights that the dataset lacks are 1.
void read_batch(const StepGraph& step, Dataset& rows, Order order, int64_t first, ThreadPool* pool = nullptr);

}  // namespace tapdbg
