#include "trace/retention.h"

#include <algorithm>
#include <utility>

namespace opscope {
namespace {

constexpr std::uint64_t kLargestFile = 16 << 20;
constexpr std::uint64_t kFilesInRoom = 24;

}  // namespace

std::uint64_t Retention::file_bytes() const { return std::min(kLargestFile, max_bytes_ / kFilesInRoom); }

bool Retention::Trouble::close_file() {
  const bool is_onset = is_in_open_file && !was_in_last_file && onsets_left > 0;
  was_in_last_file = std::exchange(is_in_open_file, false);
  onsets_left -= is_onset ? 1 : 0;
  return is_onset;
}

bool Retention::add(const std::filesystem::path& path, std::uint64_t bytes) {
  const bool damage_began = damage_.close_file();
  const bool is_onset = spikes_.close_file() || damage_began;
  // The value may have been born shortly before it did damage.
  if (is_onset && !files_.empty()) files_.back().is_spared = true;
  files_.push_back({path.filename(), bytes, is_onset || files_.empty()});
  total_bytes_ += bytes;

  bool has_deleted = false;
  // The next file is expected to be as large as this one.
  while (total_bytes_ + bytes > max_bytes_) {
    const auto oldest = std::ranges::find(files_.begin(), files_.end() - 1, false, &File::is_spared);
    if (oldest == files_.end() - 1) break;
    std::error_code ignored;
    std::filesystem::remove(path.parent_path() / oldest->name, ignored);
    total_bytes_ -= oldest->bytes;
    files_.erase(oldest);
    has_deleted = true;
  }
  return has_deleted;
}

}  // namespace opscope
