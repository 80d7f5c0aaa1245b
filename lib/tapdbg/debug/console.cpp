#include "tapdbg/debug/console.h"

#include <unistd.h>

#include "tapdbg/base/log.h"
#include "tapdbg/sinks/sinks.h"
#include "tapdbg/stream/record_text.h"
#include "tapdbg/terminal/explain.h"
#include "tapdbg/watch/class_names.h"

namespace tapdbg {

Console::Console(bool for_people, Show parts)
    : for_people_(for_people), parts_(parts), sink_(for_people ? open_text_sink() : open_jsonl_sink(std::nullopt)) {}

Screen Console::screen() { return Screen::of(STDOUT_FILENO); }

void Console::answer(std::string_view lines) { closed_ = closed_ || !file_.write(lines); }

void Console::remark(std::string_view line) { for_people_ ? answer(screen().safe(line) + "\n") : log_note(line); }

size_t Console::show(const QueryReader& reader, Trainer& trainer, const Moment& moment) {
  size_t shown = 0;
  for (size_t i = 0; i < reader.queries().size(); ++i) {
    const TensorView* value = reader.value(i);
    if (value == nullptr) continue;
    TensorEvent event{moment, reader.queries()[i].label, *value, parts_, compute_stats(*value, &trainer.pool())};
    if (for_people_ && may_hold_class_ids(reader.queries()[i]))
      event.class_names = class_names_of(reader.queries()[i], trainer, *build_at(trainer, moment));
    sink_->write(event);
    ++shown;
  }
  sink_->flush();
  return shown;
}

void Console::show(const Stop& stop) {
  if (for_people_) return answer(explain_stop(stop, "", screen()));
  answer(stop_record(stop));
  write_to_standard_error(explain_stop(stop, "", Screen::of(STDERR_FILENO)));
}

}  // namespace tapdbg
