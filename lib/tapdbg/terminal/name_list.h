#pragma once

#include <span>
#include <string>
#include "tapdbg/watch/listing.h"

namespace tapdbg {

// A line for each name, with its type and shape: a table for people, or records.
std::string name_table(std::span<const ListedName> names);
std::string name_records(std::span<const ListedName> names);

}  // namespace tapdbg
