#include "tapdbg/report/report.h"

#include <algorithm>
#include <cmath>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"
#include "tapdbg/report/page.h"
#include "tapdbg/stream/record_text.h"

namespace tapdbg {
namespace {

constexpr size_t kMostTracks = 2000;
constexpr int kMostUnitMaps = 64;
constexpr int kMostPicturedTracks = 32;
constexpr size_t kMostStops = 100;
constexpr size_t kLargestPage = 4'500'000;

// An epoch mean such as val_loss is one series, whatever phase it carries.
Phase plotted_phase(const Moment& moment) {
  return moment.phase == Phase::validation && moment.batch == 0 ? Phase::train : moment.phase;
}

JsonLine stop_json(const Stop& stop) {
  JsonLine json;
  json.add_raw("record", stop_record(stop));
  if (const auto* blame = std::get_if<NonFinite>(&stop)) json.add("excerpt", blame->excerpt);
  return json;
}

}  // namespace

Report::Report(std::string title, std::optional<std::string> recording, const std::vector<Name>& names)
    : title_(std::move(title)), recording_(std::move(recording)) {
  for (const Name& name : names) names_.emplace(name.text, name);
}

Report::Track* Report::track_for(const TensorEvent& event) {
  const Phase phase = plotted_phase(event.moment);
  auto& numbers = numbers_[phase];
  if (const auto found = numbers.find(event.name); found != numbers.end()) return &tracks_[found->second];
  if (tracks_.size() == kMostTracks) {
    add_note(fmt::format("Only the first {} names are plotted.", kMostTracks));
    return nullptr;
  }
  const auto number = static_cast<int64_t>(tracks_.size());
  const Shape shape(event.tensor.shape.begin(), event.tensor.shape.end());
  const auto known = names_.find(event.name);
  const Name name = known != names_.end() ? known->second : name_in_stream(event.name);
  Placement placement = placement_of(name, shape.empty());
  tracks_.push_back({name.text, phase, placement.role, std::move(placement.group), shape});
  numbers.emplace(event.name, number);
  find_partner(number, name);
  return &tracks_.back();
}

void Report::find_partner(int64_t number, const Name& name) {
  Track& track = tracks_[number];
  if (track.role != Role::weights && track.role != Role::update) return;
  const auto [first, is_first] =
      unpaired_.try_emplace({track.phase, track.role == Role::weights ? name.text : name.of}, number);
  if (is_first) return;
  track.partner = first->second;
  tracks_[first->second].partner = number;
}

// Whichever of a weight and its update comes second completes the step's ratio.
void Report::add_ratio(Track& track) {
  Track& partner = tracks_[track.partner];
  Track& update = track.role == Role::update ? track : partner;
  const Track& weight = track.role == Role::update ? partner : track;
  if (partner.last_step == track.last_step && weight.last_value > 0)
    update.ratio.add_number(track.last_step, update.last_value / weight.last_value);
}

void Report::map_units(Track& track, const TensorEvent& event) {
  const TensorView& tensor = event.tensor;
  if (tensor.dtype != DType::float32 || tensor.shape.size() < 2 || tensor.size == 0) return;
  if (!track.units && unit_maps_ == kMostUnitMaps) {
    add_note(fmt::format("Only the first {} layers have a map of their units.", kMostUnitMaps));
    return;
  }
  if (!track.units) {
    track.units.emplace(tensor.shape.back());
    ++unit_maps_;
  }
  track.units->add(event.moment.step, tensor);
}

void Report::take_picture(Track& track, const TensorEvent& event) {
  if (!event.show.values || !is_picture(event.name, event.tensor.shape)) return;
  if (!track.pictures && pictured_tracks_ == kMostPicturedTracks) {
    add_note(fmt::format("Only the first {} tensors that look like images have pictures.", kMostPicturedTracks));
    return;
  }
  if (!track.pictures) {
    track.pictures.emplace(track.name);
    ++pictured_tracks_;
  }
  track.pictures->add(event.moment.step, event.tensor);
}

// By the validation loss, or the training loss if there is none. The first of equals, as for `--at best:`.
void Report::follow_best_epoch(const TensorEvent& event, double value) {
  if ((event.name != "val_loss" && event.name != "epoch_loss") || !std::isfinite(value)) return;
  if (!best_ || (best_->name == event.name ? value < best_->value : event.name == "val_loss"))
    best_ = {std::string(event.name), event.moment, value};
}

void Report::write(const TensorEvent& event) {
  if (!event.show.values && !event.show.stats) {
    add_note("Records with neither stats nor values are left out.");
    return;
  }
  Track* const track = track_for(event);
  if (track == nullptr) return;
  const int64_t step = event.moment.step;
  if (step < track->last_step)
    throw InputError("found step {} of '{}' after step {}; expected the records of one run, in order", step, event.name,
                     track->last_step);
  track->last_step = step;
  last_epoch_ = std::max(last_epoch_, event.moment.epoch);

  if (track->role == Role::curve && event.show.values && event.tensor.size == 1) {
    track->series.add_number(step, track->last_value = event.tensor.at(0));
    return follow_best_epoch(event, track->last_value);
  }
  const Stats stats = event.show.stats ? event.stats : compute_stats(event.tensor);
  const double number = track->role == Role::curve ? stats.mean : stats.norm;
  track->last_value = stats.finite > 0 || event.tensor.size == 0 ? number : std::nan("");
  if (track->role == Role::curve || track->role == Role::gradient || track->role == Role::update) {
    track->series.add_number(step, track->last_value, stats.nan + stats.inf > 0);
  } else {
    track->series.add_elements(step, stats);
  }
  if (track->role == Role::curve) follow_best_epoch(event, track->last_value);
  if (track->partner >= 0) add_ratio(*track);
  if (track->role == Role::activations && event.show.values) map_units(*track, event);
  take_picture(*track, event);
}

void Report::write(const Stop& stop) {
  last_epoch_ = std::max(last_epoch_, moment_of(stop).epoch);
  if (stops_.size() < kMostStops) stops_.push_back(stop);
}

std::string Report::data() const {
  std::vector<JsonLine> tracks;
  for (const Track& track : tracks_) {
    const auto describe = [&](Role role, const Series& series) {
      return JsonLine()
          .add("name", track.name)
          .add("phase", to_string(track.phase))
          .add("role", to_string(role))
          .add("group", track.group)
          .add("shape", track.shape)
          .add("last", static_cast<float>(track.last_value))
          .add_raw("spans", series.json());
    };
    const bool has_ratio = track.role == Role::update && track.partner >= 0;
    tracks.push_back(describe(track.role, track.series));
    if (track.units) tracks.back().add("units", track.units->json());
    if (track.pictures) tracks.back().add("pictures", track.pictures->json());
    if (has_ratio) tracks.push_back(describe(Role::ratio, track.ratio));
  }
  std::vector<JsonLine> stops(stops_.size());
  std::transform(stops_.begin(), stops_.end(), stops.begin(), stop_json);
  JsonLine json;
  json.add("title", title_).add("recording", recording_).add("epochs", last_epoch_).add("notes", notes_);
  json.add("config", config_).add("hardest", hardest_rows_);
  if (best_) {
    JsonLine best;
    best.add("name", best_->name).add("epoch", best_->moment.epoch).add("step", best_->moment.step);
    json.add("best", best.add("value", static_cast<float>(best_->value)));
  }
  return json.add("stops", stops).add("tracks", tracks).str();
}

std::string Report::data_within(size_t room) {
  for (Track& track : tracks_)
    if (track.pictures) track.pictures->limit();
  if (config_ && config_->size() > room / 8) {
    config_.reset();
    add_note("The config is left out, to keep the file small.");
  }
  std::string json = as_script_data(data());
  for (size_t spans = Series::kMostSpans / 2; json.size() > room && spans > 0; spans /= 2) {
    const size_t pictures = spans < 8 ? 0 : 1 + spans / 128;
    if (pictures == 0 && pictured_tracks_ > 0) add_note("Pictures are left out, to keep the file small.");
    if (spans == 1 && !std::exchange(hardest_rows_, {}).empty())
      add_note("The hardest rows are left out, to keep the file small.");
    for (Track& track : tracks_) {
      track.series.limit_spans(track.role == Role::curve ? 4 * spans : spans);  // Curves get the widest charts.
      track.ratio.limit_spans(spans);
      if (track.units) track.units->limit_spans(spans / 4);
      if (track.pictures) track.pictures->limit(pictures);
    }
    json = as_script_data(data());
  }
  return json;
}

std::string page_of(std::span<Report> runs) {
  std::vector<std::string> all;
  for (Report& run : runs) all.push_back(run.data_within(kLargestPage / runs.size()));
  return page_around("[" + join(all, ",") + "]");
}

}  // namespace tapdbg
