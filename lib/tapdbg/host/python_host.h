#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tapdbg/lang/host.h"

namespace tapdbg {

// $TAPDBG_PYTHON, or else the Python of the environment that the wheel is in, or else python3.
std::string python_program();

// The functions that --function flags name (NAME=FILE.py:FUNCTION), in one Python child. Null if there are none.
// Any thread may call it.
std::shared_ptr<Host> start_python_host(const std::vector<std::string>& definitions);

// The Python files among such flags.
std::vector<std::string> python_files(const std::vector<std::string>& definitions);

}  // namespace tapdbg
