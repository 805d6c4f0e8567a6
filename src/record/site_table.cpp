#include "record/site_table.h"

namespace opscope {

std::optional<StackCache::Call> StackCache::find_call(const void* module) const {
  for (std::size_t i = levels.size(); i-- > 0;) {
    if (levels[i].frame.module == module && !levels[i].site.suppressed)
      return Call{levels[i].site.module, i == 0 ? base.module : levels[i - 1].site.module};
  }
  return std::nullopt;
}

Site SiteTable::capture(StackCache& cache, Site base, const void* outer) {
  cache.captured.clear();
  source_.capture(cache.captured, outer);
  const std::size_t count = cache.captured.size();
  if (count == 0) return base;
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

void SiteTable::forget_module(const void* module) {
  const std::lock_guard lock(mutex_);
  if (modules_.erase(module) != 0) ++generation_;
}

Site SiteTable::descend(Site caller, const RawFrame& frame, std::unique_lock<SpinLock>& lock) {
  if (caller.suppressed) return caller;
  const StackId stack = extend(caller.stack, frame, lock);
  if (stack == kSuppressed) return {caller.stack, caller.module, true};
  return {stack, frame.module == nullptr ? caller.module : identify(frame.module, caller.module, lock)};
}

StackId SiteTable::extend(StackId caller, const RawFrame& frame, std::unique_lock<SpinLock>& lock) {
  const Call call{frame.code, frame.position, caller};
  if (const auto known = stacks_.find(call); known != stacks_.end()) return known->second;

  auto place = frames_.find({frame.code, frame.position});
  if (place == frames_.end()) {
    lock.unlock();
    const FrameDescription description = source_.describe_frame(frame);
    lock.lock();
    const FrameId id = description.use == FrameUse::kShown ? symbols_.frame(description) : 0;
    place = frames_.try_emplace({frame.code, frame.position}, KnownFrame{id, description.use}).first;
  }
  const auto [id, use] = place->second;
  const StackId stack = use == FrameUse::kShown    ? symbols_.stack(caller, id)
                        : use == FrameUse::kHidden ? caller
                                                   : kSuppressed;
  stacks_.emplace(call, stack);
  return stack;
}

ModuleId SiteTable::identify(const void* module, ModuleId caller, std::unique_lock<SpinLock>& lock) {
  for (const auto& [known_caller, id] : modules_[module]) {
    if (known_caller == caller) return id;
  }
  lock.unlock();
  const ModuleDescription description = source_.describe_module(module);
  lock.lock();
  return modules_[module].emplace_back(caller, symbols_.module(description)).second;
}

}  // namespace opscope
