#include "commands.h"

namespace tapdbg {

std::vector<std::unique_ptr<Command>> all_commands() {
  std::vector<std::unique_ptr<Command>> commands;
  commands.push_back(train_command());
  commands.push_back(list_command());
  commands.push_back(eval_command());
  commands.push_back(rows_command());
  commands.push_back(replay_command());
  commands.push_back(debug_command());
  commands.push_back(diff_command());
  commands.push_back(doctor_command());
  commands.push_back(report_command());
  commands.push_back(capture_command());
  commands.push_back(init_command());
  commands.push_back(import_command());
  commands.push_back(generate_command());
  return commands;
}

}  // namespace tapdbg
