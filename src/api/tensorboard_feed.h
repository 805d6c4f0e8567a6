// What there is to tell TensorBoard of a recording, which may still be growing. Its own writer does the rest.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "report/results/tensorboard_events.h"
#include "trace/folder.h"

namespace opscope {

// Of one process, which TensorBoard calls a run.
struct BoardRun {
  std::string name;  // "rank-0"
  std::vector<StepScalars> steps;
  std::string diagnosis;  // of all processes; empty unless there is news
  std::uint64_t last_step = 0;
};

class TensorboardFeed {
 public:
  // Without a rank, all have their curves, and the lowest has its layers' too.
  TensorboardFeed(std::filesystem::path recording, std::optional<std::uint64_t> rank)
      : recording_(std::move(recording)), rank_(rank) {}

  bool has_begun() const;

  // What earlier calls have not returned. Throws Error if there is no such recording or rank.
  std::vector<BoardRun> poll();

  // Whether the job had ended before the last poll, which therefore has left nothing.
  bool is_over() const { return is_over_; }

 private:
  BoardRun new_steps(const ProcessFolder& folder, bool has_layers);
  std::string new_diagnosis();

  std::filesystem::path recording_;
  std::optional<std::uint64_t> rank_;
  std::map<std::string, std::uint64_t> next_steps_;
  std::optional<std::string> told_findings_;
  bool is_over_ = false;
};

}  // namespace opscope
