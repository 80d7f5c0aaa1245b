#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tapdbg/report/role.h"
#include "tapdbg/report/series.h"
#include "tapdbg/report/snapshots.h"
#include "tapdbg/report/unit_map.h"
#include "tapdbg/watch/event.h"

namespace tapdbg {

// Folds the events of a run of any length into bounded summaries, for a page of plots.
class Report : public Sink {
 public:
  // `recording` is the folder that the page's `replay` commands name, if the run has one; and `names` are its step's.
  Report(std::string title, std::optional<std::string> recording, const std::vector<Name>& names = {});

  // Throws an InputError if a name's steps go backward.
  void write(const TensorEvent& event) override;
  void write(const Stop& stop) override;
  void flush() override {}

  // A remark at the top of the page.
  void add_note(std::string note) { notes_.insert(std::move(note)); }
  // What only a recording can give.
  void set_config(std::string text) { config_ = std::move(text); }
  void add_hardest_rows(JsonLine rows) { hardest_rows_.push_back(std::move(rows)); }
  bool empty() const { return tracks_.empty() && stops_.empty(); }

  // For the page's scripts. Summaries are made coarser until it takes at most `room` bytes there.
  std::string data_within(size_t room);

 private:
  // All that is kept of one name in one phase.
  struct Track {
    std::string name;
    Phase phase;
    Role role;
    std::string group;
    Shape shape;
    int64_t last_step = 0;
    double last_value = 0;  // A number, or a tensor's norm.
    Series series;
    std::optional<UnitMap> units;
    int64_t partner = -1;  // Of a weight, the track of its update, and the other way round.
    Series ratio;          // Of an update: its norm over the weight's.
    std::optional<Snapshots> pictures;
  };

  struct BestEpoch {
    std::string name;
    Moment moment;
    double value;
  };

  void follow_best_epoch(const TensorEvent& event, double value);
  Track* track_for(const TensorEvent& event);
  void find_partner(int64_t number, const Name& name);
  void add_ratio(Track& track);
  void map_units(Track& track, const TensorEvent& event);
  void take_picture(Track& track, const TensorEvent& event);
  std::string data() const;

  std::string title_;
  std::optional<std::string> recording_;
  std::map<std::string, Name, std::less<>> names_;
  std::set<std::string> notes_;
  std::vector<Track> tracks_;  // In order of appearance.
  std::map<Phase, std::map<std::string, int64_t, std::less<>>> numbers_;
  std::map<std::pair<Phase, std::string>, int64_t> unpaired_;  // The track of a weight or of its update, by weight.
  int unit_maps_ = 0;
  int pictured_tracks_ = 0;
  int64_t last_epoch_ = 0;
  std::vector<Stop> stops_;
  std::optional<BestEpoch> best_;
  std::optional<std::string> config_;
  std::vector<JsonLine> hardest_rows_;
};

// One HTML file under 5 MB that needs no other.
std::string page_of(std::span<Report> runs);

}  // namespace tapdbg
