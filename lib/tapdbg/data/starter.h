#pragma once

#include <string>

namespace tapdbg {

// The text of a config that learns one column of a table from the others. `data_path` is a file or a glob, and goes
// into the config as it is given. `target_name` is a column's name or position. Each choice that loses something, such
// as a column left out, is logged as a note.
std::string starter_config(const std::string& data_path, const std::string& target_name);

}  // namespace tapdbg
