#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "tapdbg/base/file.h"
#include "tapdbg/debug/query_reader.h"
#include "tapdbg/terminal/screen.h"

namespace tapdbg {

// Where the prompt's answers go. Standard output holds text for people, or else nothing but records.
class Console {
 public:
  Console(bool for_people, Show parts);

  bool for_people() const { return for_people_; }
  static Screen screen();
  // Whether nobody is reading standard output any more.
  bool closed() const { return closed_ || sink_->closed(); }

  // Whole lines, of text or of records as for_people() says.
  void answer(std::string_view lines);
  // One line that is no record. It goes to standard error unless the answers are for people.
  void remark(std::string_view line);
  // Prints each value that the reader has, and returns their number.
  size_t show(const QueryReader& reader, Trainer& trainer, const Moment& moment);
  void show(const Stop& stop);

 private:
  bool for_people_;
  Show parts_;
  std::unique_ptr<Sink> sink_;
  OutputFile file_ = OutputFile::standard_output();
  bool closed_ = false;
};

}  // namespace tapdbg
