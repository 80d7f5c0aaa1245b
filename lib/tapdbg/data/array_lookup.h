#pragma once

#include <span>
#include <string>
#include <vector>

#include "tapdbg/data/data_spec.h"

namespace tapdbg {

// One .npz file may hold several splits, as in x_train and x_test.
enum class SplitUse : uint8_t { train, validation, probe };

// The arrays that a spec names, with its globs expanded and with the member of every .npz settled. If it names only
// files, and those are .npz, they are searched for the `wanted` fields, of which the inputs must be there. Tables give
// nothing.
std::vector<ArraySpec> find_arrays(const FileSpec& spec, SplitUse use, std::span<const FieldId> wanted);

}  // namespace tapdbg
