#include <unistd.h>

#include <array>
#include <bit>
#include <chrono>
#include <cmath>
#include <functional>
#include <map>
#include <protozero/pbf_writer.hpp>

#include "tapdbg/base/error.h"
#include "tapdbg/base/file.h"
#include "tapdbg/base/text.h"
#include "tapdbg/sinks/folder.h"
#include "tapdbg/sinks/sinks.h"
#include "tapdbg/stream/record_text.h"
#include "tapdbg/terminal/picture.h"
#include "tapdbg/watch/histogram.h"

namespace tapdbg {
namespace {

using protozero::pbf_writer;

// Field numbers in TensorFlow's event.proto, summary.proto, histogram.proto and tensor.proto.
enum EventField { kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5 };
enum SummaryField { kValue = 1 };
enum ValueField { kTag = 1, kSimpleValue = 2, kImage = 4, kHisto = 5, kTensor = 8, kMetadata = 9 };
enum HistoField { kMin = 1, kMax = 2, kNum = 3, kSum = 4, kSumSquares = 5, kBucketLimit = 6, kBucket = 7 };
enum ImageField { kHeight = 1, kWidth = 2, kColorspace = 3, kEncodedImage = 4 };
enum MetadataField { kPluginData = 1, kPluginName = 1 };
enum TensorField { kDtype = 1, kStringVal = 8 };
constexpr int kStringDtype = 7;

// CRC-32C, rotated and offset as TFRecord files want it.
uint32_t masked_crc(std::string_view bytes) {
  static constexpr auto kRemainders = [] {
    std::array<uint32_t, 256> table{};
    for (uint32_t byte = 0; byte < table.size(); ++byte) {
      table[byte] = byte;
      for (int bit = 0; bit < 8; ++bit) table[byte] = table[byte] >> 1 ^ (table[byte] & 1) * 0x82f63b78;
    }
    return table;
  }();
  uint32_t crc = ~0U;
  for (const char c : bytes) crc = crc >> 8 ^ kRemainders[(crc ^ c) & 0xff];
  return std::rotr(~crc, 15) + 0xa282ead8;
}

template <typename Integer>
std::string little_endian(Integer value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

// Of the finite elements alone: one NaN among the limits, and TensorBoard draws nothing for any step.
void add_histogram(pbf_writer& value, const TensorView& tensor, const Stats& stats) {
  std::vector<int64_t> counts(stats.min < stats.max ? 30 : 1);
  count_in_bins(tensor, stats, counts);
  std::vector<double> limits(counts.size());
  for (size_t i = 0; i < limits.size(); ++i)
    limits[i] = std::lerp(stats.min, stats.max, static_cast<double>(i + 1) / static_cast<double>(limits.size()));
  const std::vector<double> buckets(counts.begin(), counts.end());
  const auto count = static_cast<double>(stats.finite);
  pbf_writer histo(value, kHisto);
  histo.add_double(kMin, stats.min);
  histo.add_double(kMax, stats.max);
  histo.add_double(kNum, count);
  histo.add_double(kSum, stats.mean * count);
  histo.add_double(kSumSquares, stats.norm * stats.norm);
  histo.add_packed_double(kBucketLimit, limits.begin(), limits.end());
  histo.add_packed_double(kBucket, buckets.begin(), buckets.end());
}

void add_image(pbf_writer& value, const TensorEvent& event) {
  constexpr int kRgba = 4;
  const Picture picture = draw_picture(event.name, event.tensor,
                                       {.width = 520, .height = 520, .least_side = 56, .gap = 2, .most_side = 128});
  pbf_writer image(value, kImage);
  image.add_int32(kHeight, picture.height);
  image.add_int32(kWidth, picture.width);
  image.add_int32(kColorspace, kRgba);
  image.add_bytes(kEncodedImage, to_png(picture));
}

std::string new_event_file(const std::string& folder) {
  prepare_output_folder("--tensorboard", folder);
  return fmt::format("{}/events.out.tfevents.{:.6f}.tapdbg.{}", folder, seconds_since_1970(), getpid());
}

class TensorBoardSink : public Sink {
 public:
  explicit TensorBoardSink(const std::string& folder) : file_(new_event_file(folder)) {
    write_event(0, [](pbf_writer& event) { event.add_string(kFileVersion, "brain.Event:2"); });
  }

  void write(const TensorEvent& event) override {
    const Moment& moment = event.moment;
    std::string tag = printable(event.name);  // Protocol buffers refuse what is not UTF-8.
    if (moment.phase == Phase::probe || moment.batch > 0) tag = fmt::format("{}/{}", to_string(moment.phase), tag);
    if (event.tensor.shape.empty()) {
      write_scalar(moment.step, tag, event.tensor.at(0));
      return;
    }
    const Stats stats = event.show.stats || event.show.hist ? event.stats : compute_stats(event.tensor);
    if (stats.finite > 0)
      write_value(moment.step, tag, [&](pbf_writer& value) { add_histogram(value, event.tensor, stats); });
    if (stats.nan + stats.inf > 0)
      write_scalar(moment.step, tag + "/nonfinite", static_cast<double>(stats.nan + stats.inf));
    if (wants_image(event, tag))  // A tag belongs to one of TensorBoard's tabs.
      write_value(moment.step, tag + "/image", [&](pbf_writer& value) { add_image(value, event); });
  }

  // On the Text tab, indented so that its Markdown takes the record as code.
  void write(const Stop& stop) override {
    const int64_t step = moment_of(stop).step;
    write_value(step, "tapdbg/stop", [&](pbf_writer& value) {
      {
        pbf_writer metadata(value, kMetadata);
        pbf_writer(metadata, kPluginData).add_string(kPluginName, "text");
      }
      pbf_writer tensor(value, kTensor);
      tensor.add_enum(kDtype, kStringDtype);
      tensor.add_string(kStringVal, "    " + stop_record(stop));
    });
  }

  void flush() override { file_.flush(); }

 private:
  using Filler = std::function<void(pbf_writer&)>;

  // TensorBoard shows few of a tag's images, so those that nobody asked for come ever more seldom.
  bool wants_image(const TensorEvent& event, const std::string& tag) {
    if (event.show.image) return event.tensor.shape.size() >= 2 && event.tensor.size > 0;
    if (!event.show.values || !is_picture(event.name, event.tensor.shape)) return false;
    const uint64_t earlier = pictures_seen_[tag]++;
    return earlier % std::bit_ceil(earlier / 16 + 1) == 0;
  }

  void write_scalar(int64_t step, const std::string& tag, double number) {
    write_value(step, tag, [&](pbf_writer& value) { value.add_float(kSimpleValue, static_cast<float>(number)); });
  }

  void write_value(int64_t step, const std::string& tag, const Filler& fill) {
    write_event(step, [&](pbf_writer& event) {
      pbf_writer summary(event, kSummary);
      pbf_writer value(summary, kValue);
      value.add_string(kTag, tag);
      fill(value);
    });
  }

  void write_event(int64_t step, const Filler& fill) {
    std::string message;
    pbf_writer event(message);
    event.add_double(kWallTime, seconds_since_1970());
    event.add_int64(kStep, step);
    fill(event);
    const std::string length = little_endian<uint64_t>(message.size());
    const std::string record =
        length + little_endian(masked_crc(length)) + message + little_endian(masked_crc(message));
    try {
      file_.write(record);
    } catch (const EnvironmentError&) {
      file_.cut_to(size_);
      throw;
    }
    size_ += record.size();
  }

  OutputFile file_;
  uint64_t size_ = 0;
  std::map<std::string, uint64_t> pictures_seen_;
};

}  // namespace

std::unique_ptr<Sink> open_tensorboard_sink(const std::string& folder) {
  return std::make_unique<TensorBoardSink>(folder);
}

}  // namespace tapdbg
