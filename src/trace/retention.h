#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>

namespace opscope {

inline constexpr std::uint64_t kDefaultMaxBytes = std::uint64_t{1} << 30;
inline constexpr std::uint64_t kDefaultRowSteps = 2;

// Keeps a process's step files within a size by deleting the oldest. It spares the first, the two latest, and those
// around the first few places where damage or a spike began.
class Retention {
 public:
  explicit Retention(std::uint64_t max_bytes) : max_bytes_(max_bytes) {}

  // The sizes at which a file should be closed between steps, and even within one.
  std::uint64_t file_bytes() const;
  std::uint64_t largest_file_bytes() const { return max_bytes_ / 10; }

  // The open file shows a sign of damage.
  void note_damage() { damage_.is_in_open_file = true; }

  // The same for a leap of the loss or the gradient norm. These do not use up the room for damage.
  void note_spike() { spikes_.is_in_open_file = true; }

  // Takes the file that was just closed, and returns whether any had to be deleted.
  bool add(const std::filesystem::path& path, std::uint64_t bytes);

 private:
  struct File {
    std::filesystem::path name;  // the folder may be renamed
    std::uint64_t bytes = 0;
    bool is_spared = false;
  };

  struct Trouble {
    int onsets_left = 0;
    bool is_in_open_file = false;
    bool was_in_last_file = false;

    // Returns whether it began in the file that is being closed.
    bool close_file();
  };

  std::uint64_t max_bytes_;
  std::deque<File> files_;
  std::uint64_t total_bytes_ = 0;
  Trouble damage_{3};
  Trouble spikes_{2};
};

}  // namespace opscope
