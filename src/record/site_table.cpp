#include "record/site_table.h"

namespace opscope {

Site SiteTable::capture(StackCache& cache, Site base, std::size_t skipped) {
  const std::size_t total = depth(cache);
  if (total <= skipped) return base;
  const std::size_t count = total - skipped;
  const auto frame_at = [&](std::size_t level) -> const RawFrame& { return cache.captured[count - 1 - level]; };

  if (const auto generation = generation_.load(); cache.base != base || cache.generation != generation) {
    cache.levels.clear();
    cache.base = base;
    cache.generation = generation;
  }
  std::size_t level = 0;
  while (level < count && level < cache.levels.size() && cache.levels[level].frame == frame_at(level)) ++level;
  cache.levels.resize(level);
  if (level < count) {
    std::unique_lock lock(mutex_);
    for (; level < count; ++level) {
      const Site caller = level == 0 ? base : cache.levels.back().site;
      cache.levels.push_back({frame_at(level), descend(caller, frame_at(level), lock)});
    }
  }
  return cache.levels.back().site;
}

std::size_t SiteTable::depth(StackCache& cache) {
  cache.captured.clear();
  source_.capture(cache.captured);
  return cache.captured.size();
}

void SiteTable::forget_module(const void* module) {
  const std::lock_guard lock(mutex_);
  if (modules_.erase(module) != 0) ++generation_;
}

Site SiteTable::descend(Site caller, const RawFrame& frame, std::unique_lock<std::mutex>& lock) {
  if (caller.suppressed) return caller;
  const RawFrame place{.code = frame.code, .position = frame.position};
  auto known = frames_.find(place);
  if (known == frames_.end()) {
    lock.unlock();
    const FrameDescription description = source_.describe_frame(frame);
    lock.lock();
    const FrameId id = description.use == FrameUse::kShown ? symbols_.frame(description) : 0;
    known = frames_.try_emplace(place, KnownFrame{id, description.use}).first;
  }
  Site site = caller;
  site.suppressed = known->second.use == FrameUse::kSuppresses;
  if (known->second.use == FrameUse::kShown) site.stack = symbols_.stack(caller.stack, known->second.id);

  if (frame.module == nullptr) return site;
  auto module = modules_.find(frame.module);
  if (module == modules_.end()) {
    lock.unlock();
    const ModuleDescription description = source_.describe_module(frame.module);
    lock.lock();
    module = modules_.try_emplace(frame.module, symbols_.module(description)).first;
  }
  site.module = module->second;
  return site;
}

}  // namespace opscope
