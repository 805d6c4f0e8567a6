#include "digest/chunked_digest.h"

#include <algorithm>

#include "digest/scan.h"

namespace opscope {
namespace {

constexpr std::size_t kTalliesInGroup = 8;
constexpr std::size_t kChunksInTask = 32;

std::size_t groups_of(std::size_t count, std::size_t size) { return (count + size - 1) / size; }

}  // namespace

ChunkedDigest::ChunkedDigest(DType dtype, std::int64_t count)
    : dtype_(dtype),
      bytes_(count * static_cast<std::int64_t>(traits(dtype).bytes)),
      has_changed_(groups_of(static_cast<std::size_t>(bytes_), kChunkBytes)) {
  levels_.emplace_back(has_changed_.size());
  while (levels_.back().size() > 1) levels_.emplace_back(groups_of(levels_.back().size(), kTalliesInGroup));
  note_change(0, bytes_);
}

void ChunkedDigest::note_change(std::int64_t first_byte, std::int64_t end_byte) {
  first_byte = std::max<std::int64_t>(first_byte, 0);
  end_byte = std::min(end_byte, bytes_);
  if (first_byte >= end_byte) return;
  const std::size_t end = groups_of(static_cast<std::size_t>(end_byte), kChunkBytes);
  for (auto chunk = static_cast<std::size_t>(first_byte / kChunkBytes); chunk < end; ++chunk) {
    if (!has_changed_[chunk]) changed_.push_back(chunk);
    has_changed_[chunk] = true;
  }
}

Digest ChunkedDigest::refresh(const void* data, ParallelFor parallel_for) {
  std::ranges::sort(changed_);
  scan_changed(static_cast<const std::byte*>(data), parallel_for);
  for (const std::size_t chunk : changed_) has_changed_[chunk] = false;
  for (std::size_t level = 1; level < levels_.size(); ++level) {
    for (std::size_t& index : changed_) index /= kTalliesInGroup;
    changed_.erase(std::unique(changed_.begin(), changed_.end()), changed_.end());
    const std::vector<digest::Tally>& parts = levels_[level - 1];
    for (const std::size_t group : changed_) {
      digest::Tally& total = levels_[level][group] = {};
      const std::size_t end = std::min(parts.size(), (group + 1) * kTalliesInGroup);
      for (std::size_t part = group * kTalliesInGroup; part < end; ++part) total.add(parts[part]);
    }
  }
  changed_.clear();
  return levels_.back().front().to_digest();
}

void ChunkedDigest::scan_changed(const std::byte* data, ParallelFor parallel_for) {
  auto run_task = [&](std::size_t task) {
    const std::size_t item_bytes = traits(dtype_).bytes;
    for (std::size_t i = task * kChunksInTask; i < std::min(changed_.size(), (task + 1) * kChunksInTask); ++i) {
      const std::size_t first = changed_[i] * kChunkBytes;
      const std::size_t bytes = std::min<std::size_t>(kChunkBytes, static_cast<std::size_t>(bytes_) - first);
      digest::scan(dtype_, data + first, first / item_bytes, bytes / item_bytes, levels_.front()[changed_[i]] = {});
    }
  };
  const std::size_t tasks = groups_of(changed_.size(), kChunksInTask);
  if (parallel_for != nullptr && tasks > 1) {
    parallel_for(
        tasks, [](void* context, std::size_t task) { (*static_cast<decltype(run_task)*>(context))(task); }, &run_task);
    return;
  }
  for (std::size_t task = 0; task < tasks; ++task) run_task(task);
}

}  // namespace opscope
