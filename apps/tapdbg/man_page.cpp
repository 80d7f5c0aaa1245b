#include "man_page.h"

#include <fmt/format.h>

#include <array>

#include "command_line.h"

namespace tapdbg {
namespace {

constexpr std::string_view kManOpening = R"(.nh
.ad l
.SH NAME
tapdbg \- a debugger for neural-network training runs
.SH SYNOPSIS
.B tapdbg
.I COMMAND
.RI [ OPTIONS ]
.SH DESCRIPTION
tapdbg trains a network that a JSON config describes. Every tensor of a training step has a name, and can be watched at
any step. The same config, data and seed give the same bits, whatever is watched.
.PP
Records go to standard output, as text on a terminal and otherwise as JSON lines. Diagnostics and progress go to
standard error.
.SH COMMANDS
)";

constexpr std::string_view kManClosing = R"(.SH EXIT STATUS
.TP
.B 0
Done.
.TP
.B 1
A check failed: a break, an assertion, a non-finite value, a difference, a finding.
.TP
.B 2
Bad usage, config or data.
.TP
.B 3
The environment failed: a full disk, a host function that died, too little memory.
.TP
.BR 130 ", " 143
Interrupted. Files end on a whole record.
.SH ENVIRONMENT
.TP
.B TAPDBG_PYTHON
The Python, with NumPy, that runs scripts and \fB\-\-function\fR. The default is python3: for a wheel, that of its environment.
.TP
.B TAPDBG_ISA
\fBportable\fR turns the vector kernels off. The values stay the same.
.TP
.B NO_COLOR
Turns colour off.
.SH FILES
.TP
.I ./tapdbg.json
The config of a command that names none. Without it, the embedded Iris example is used.
.SH SEE ALSO
.BR jq (1).
The manual is in
.I share/doc/tapdbg
under the prefix of the installation, and the examples and the config's JSON Schema in
.IR share/tapdbg .
)";

// Text that can be copied from the page into a shell, and that roff does not take for a request.
std::string roff(std::string_view text) {
  constexpr std::string_view kSpecial = "\\-'`^~";
  constexpr std::array kEscapes{"\\e", "\\-", "\\(aq", "\\(ga", "\\(ha", "\\(ti"};
  std::string escaped = "\\&";
  for (const char c : text)
    escaped += kSpecial.find(c) == std::string_view::npos ? std::string(1, c) : kEscapes.at(kSpecial.find(c));
  return escaped;
}

std::string man_section(Command& command) {
  const Command::About about = command.about();
  const std::vector<Flag> flags = command.flags();
  std::string text = fmt::format(".SS {}\n{}.\n", roff(usage_of(about, flags)), roff(about.summary));
  for (const Flag& flag : flags)
    text +=
        fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n", roff(flag.names), roff(flag.value_name), roff(help_of(flag)));
  text += ".PP\nExamples:\n.RS\n.EX\n";
  for (const std::string_view example : about.examples) text += roff(example) + "\n";
  return text + ".EE\n.RE\n";
}

}  // namespace

std::string man_page(std::span<const std::unique_ptr<Command>> commands) {
  std::string page = ".TH TAPDBG 1 \"\" \"tapdbg " TAPDBG_VERSION "\" \"User Commands\"\n";
  page += kManOpening;
  for (const std::unique_ptr<Command>& command : commands) page += man_section(*command);
  return page += kManClosing;
}

}  // namespace tapdbg
