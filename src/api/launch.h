// The identity of a launch, by which the processes of one job know each other and tell their folders from older ones.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace opscope {

struct Launch {
  std::string job;               // the same for all that one scheduler or launcher has started together
  std::uint64_t generation = 0;  // counts the recordings that the job has made in one folder
  std::string slot;              // which of the job's tasks this is; empty if they are not numbered

  std::string text() const;
  static Launch parse(std::string_view text);  // with an empty job if the text is none of text()'s
};

// What is known of the process that starts a recording, besides its environment.
struct Starter {
  std::vector<std::string> command;          // that `opscope run` is about to start
  std::optional<std::uint32_t> spawn_index;  // if torch.multiprocessing has started it
  std::optional<std::uint32_t> distributed_rank;
};

// A process that belongs to no larger job is a job of its own.
Launch identify_launch(const Starter& starter);

Launch launch_of(const std::filesystem::path& process_folder);

// Throws Error.
void note_launch_in(const std::filesystem::path& process_folder, std::string_view text);

}  // namespace opscope
