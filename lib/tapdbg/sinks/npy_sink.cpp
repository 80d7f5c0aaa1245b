#include <cstdio>
#include <unordered_set>

#include "tapdbg/base/error.h"
#include "tapdbg/base/file.h"
#include "tapdbg/formats/npy.h"
#include "tapdbg/sinks/folder.h"
#include "tapdbg/sinks/sinks.h"

namespace tapdbg {
namespace {

// DIR/PHASE/NAME/STEP[.BATCH].npy
class NpySink : public Sink {
 public:
  NpySink(std::string root, std::vector<std::string> inputs) : root_(std::move(root)), inputs_(std::move(inputs)) {
    prepare_output_folder("--npy", root_);
  }

  void write(const TensorEvent& event) override {
    const Moment& moment = event.moment;
    const std::string folder = fmt::format("{}/{}/{}", root_, to_string(moment.phase), file_name_for(event.name));
    if (made_.insert(folder).second) make_folder(folder);
    const std::string batch = moment.batch > 0 ? fmt::format(".{}", moment.batch) : "";
    const std::string path = fmt::format("{}/{}{}.npy", folder, moment.step, batch);
    refuse_overwriting(path, inputs_);
    const std::string bytes = encode_npy(event.tensor);
    OutputFile file(path);
    try {
      file.write(bytes);
      file.flush();
    } catch (const EnvironmentError&) {
      std::remove(path.c_str());
      throw;
    }
  }

  void write(const Stop&) override {}
  void flush() override {}

 private:
  std::string root_;
  std::vector<std::string> inputs_;
  std::unordered_set<std::string> made_;
};

}  // namespace

std::unique_ptr<Sink> open_npy_sink(const std::string& folder, std::vector<std::string> inputs) {
  return std::make_unique<NpySink>(folder, std::move(inputs));
}

}  // namespace tapdbg
