#include "tapdbg/report/snapshots.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <string>

namespace tapdbg {
namespace {

constexpr PictureRoom kSnapshotRoom{.width = 232, .height = 116, .least_side = 20, .most_side = 57};

std::string base64(std::string_view bytes) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const std::string_view group = bytes.substr(at, 3);
    uint32_t bits = 0;
    for (size_t i = 0; i < group.size(); ++i) bits |= static_cast<unsigned char>(group[i]) << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i) text += i <= group.size() ? kDigits[bits >> (18 - 6 * i) & 63] : '=';
  }
  return text;
}

}  // namespace

std::string data_url(const Picture& picture) { return "data:image/png;base64," + base64(to_png(picture)); }

void Snapshots::add(int64_t step, const TensorView& tensor) {
  if (!kept_.empty() && kept_.back().number % spacing_ != 0) kept_.pop_back();
  undrawn_.emplace(tensor);
  last_step_ = step;
  if (added_++ % spacing_ == 0) limit();
}

void Snapshots::limit(size_t most) {
  if (undrawn_) kept_.push_back({last_step_, added_ - 1, draw_picture(name_, undrawn_->view(), kSnapshotRoom)});
  undrawn_.reset();
  while (kept_.size() > std::max<size_t>(most, 2)) {
    spacing_ *= 2;
    std::erase_if(kept_,
                  [&](const Snapshot& kept) { return kept.number % spacing_ != 0 && kept.number != added_ - 1; });
  }
  while (kept_.size() > most) kept_.erase(kept_.begin());
}

std::vector<JsonLine> Snapshots::json() const {
  std::vector<JsonLine> all;
  all.reserve(kept_.size());
  for (const auto& [step, number, picture] : kept_) {
    std::vector<std::string> ramp;
    for (int i = 0; i <= 8 && !picture.rgb; ++i) {
      const Picture::Color color = picture.color_of(i / 8.0);
      ramp.push_back(fmt::format("#{:02x}{:02x}{:02x}", color[0], color[1], color[2]));
    }
    all.push_back(
        JsonLine()
            .add("step", step)
            .add("png", data_url(picture))
            .add("caption", picture.caption())
            .add("columns", picture.columns)
            .add("tiles", picture.tiles)
            .add("min", static_cast<float>(picture.min))
            .add("max", static_cast<float>(picture.max))
            .add("ramp", ramp)
            .add("nonfinite", std::ranges::any_of(picture.levels, [](float level) { return std::isnan(level); })));
  }
  return all;
}

}  // namespace tapdbg
