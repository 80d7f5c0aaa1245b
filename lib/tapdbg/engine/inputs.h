#pragma once

#include "tapdbg/data/data.h"
#include "tapdbg/engine/run_spec.h"
#include "tapdbg/nn/step_graph.h"

// The part of a step before the model: from the batch as it is stored to x and y_true.
namespace tapdbg {

// Without data, x comes from the step's overrides or from the first layer's input_shape.
void add_inputs(const RunSpec& spec, const Data* data, StepGraph& step);

// Fills the step's batch from a dataset.
void read_batch(const StepGraph& step, Dataset& rows, Order order, int64_t first, ThreadPool* pool = nullptr);

// Refuses a label that the step's loss or output layer cannot take, with its place in the files.
void check_labels(const StepGraph& step, const Data& data);

}  // namespace tapdbg
