#include <unistd.h>

#include "tapdbg/sinks/line_file.h"
#include "tapdbg/sinks/sinks.h"
#include "tapdbg/terminal/screen.h"
#include "tapdbg/terminal/text_view.h"

namespace tapdbg {
namespace {

class TextSink : public Sink {
 public:
  void write(const TensorEvent& event) override {
    if (closed_) return;
    const Screen screen = Screen::of(STDOUT_FILENO);  // The window may have been resized.
    if (!screen.terminal && file_.may_reach_screen()) give_up_status_line();
    const std::string text = view_.show(event, screen);
    above_status_line([&] { closed_ = !file_.write(text); });
  }

  void write(const Stop&) override {}
  void flush() override { file_.flush(); }
  bool closed() const override { return closed_; }

 private:
  LineFile file_{std::nullopt};
  TextView view_;
  bool closed_ = false;
};

}  // namespace

std::unique_ptr<Sink> open_text_sink() { return std::make_unique<TextSink>(); }

}  // namespace tapdbg
