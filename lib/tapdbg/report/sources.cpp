#include "tapdbg/report/sources.h"

#include "tapdbg/base/error.h"
#include "tapdbg/base/log.h"
#include "tapdbg/output/stream_reader.h"

namespace tapdbg {
namespace {

const TensorEvent* next_whole_record(StreamReader& reader, Report& report) {
  try {
    return reader.next();
  } catch (const InputError&) {
    if (!reader.cut_short() || report.empty()) throw;
    log_warning(fmt::format("{}: the last line is unfinished, and is left out", reader.place()));
    report.add_note("The last line of the stream is unfinished: the run was killed, or had not ended yet.");
    return nullptr;
  }
}

}  // namespace

Report report_of_stream(const std::string& path) {
  StreamReader reader(path);
  Report report(reader.name(), std::nullopt);
  while (const TensorEvent* event = next_whole_record(reader, report)) {
    try {
      report.write(*event);
    } catch (const InputError& error) {
      throw InputError("{}: {}", reader.place(), error.what());
    }
  }
  for (const Stop& stop : reader.stops()) report.write(stop);
  if (report.empty())
    throw InputError("{}: found no records with stats or values; expected the output of `tapdbg train`", reader.name());
  return report;
}

}  // namespace tapdbg
