#include "commands.h"

namespace tapdbg {

// Each is defined in the file of its name.
std::unique_ptr<Command> train_command();
std::unique_ptr<Command> list_command();
std::unique_ptr<Command> eval_command();
std::unique_ptr<Command> replay_command();
std::unique_ptr<Command> debug_command();
std::unique_ptr<Command> diff_command();
std::unique_ptr<Command> doctor_command();
std::unique_ptr<Command> report_command();
std::unique_ptr<Command> capture_command();
std::unique_ptr<Command> init_command();
std::unique_ptr<Command> import_command();
std::unique_ptr<Command> generate_command();

std::vector<std::unique_ptr<Command>> all_commands() {
  std::vector<std::unique_ptr<Command>> commands;
  commands.push_back(train_command());
  commands.push_back(list_command());
  commands.push_back(eval_command());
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
