#include "trace/retention.h"

#include <algorithm>
#include <utility>

namespace opscope {
namespace {

constexpr int kMostOnsets = 3;
constexpr std::uint64_t kLargestFile = 16 << 20;
constexpr std::uint64_t kFilesInRoom = 24;

}  // namespace

std::uint64_t Retention::file_bytes() const { return std::min(kLargestFile, max_bytes_ / kFilesInRoom); }

bool Retention::add(const std::filesystem::path& path, std::uint64_t bytes) {
  const bool is_onset = open_file_is_damaged_ && !last_file_was_damaged_ && onsets_++ < kMostOnsets;
  last_file_was_damaged_ = std::exchange(open_file_is_damaged_, false);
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
