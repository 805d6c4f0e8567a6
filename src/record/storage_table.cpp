#include "record/storage_table.h"

namespace opscope {
namespace {

// Most tensors die young, and a watched handle pins a crumb of the program's heap, so the young are looked at often.
constexpr std::size_t kMostYoung = 8;
// A result and a view of it.
constexpr std::size_t kUsualLiveValues = 2;
constexpr std::size_t kUsualBytes = sizeof(Storage) + sizeof(Storage::Write) + kUsualLiveValues * sizeof(LiveValue);
constexpr std::size_t kCacheLine = 64;

}  // namespace

void StorageTable::prefetch(void* handle) const {
  const auto found = storages_.find(handle);
  if (found == storages_.end()) return;
  for (std::size_t at = 0; at < kUsualBytes; at += kCacheLine)
    __builtin_prefetch(reinterpret_cast<const char*>(found->second) + at);
}

Storage& StorageTable::make_storage() {
  Storage& storage = *pool_.emplace_back(new (arena_.allocate(sizeof(Storage), kCacheLine)) Storage{
      .live = std::pmr::vector<LiveValue>(&arena_), .writes = std::pmr::vector<Storage::Write>(&arena_)});
  storage.writes.reserve(1);
  storage.live.reserve(kUsualLiveValues);
  return storage;
}

Storage& StorageTable::add(void* handle) {
  if (young_.size() == kMostYoung) {
    drop_freed(young_);
    old_.insert(old_.end(), young_.begin(), young_.end());
    young_.clear();
  }
  if (old_.size() > most_old_) {
    drop_freed(old_);
    most_old_ = old_.size() * 3 / 2 + 64;
  }
  if (spare_.empty()) spare_.push_back(&make_storage());
  Storage& storage = *spare_.back();
  spare_.pop_back();
  storage.id = ++last_id_;
  storages_.emplace(handle, &storage);
  young_.push_back(handle);
  framework_.watch_storage(handle);
  return storage;
}

void StorageTable::clear() {
  for (const auto& [handle, storage] : storages_) dropped_.push_back(handle);
  storages_ = {};
  pool_.clear();
  arena_.release();
  spare_.clear();
  young_.clear();
  old_.clear();
}

void StorageTable::forget_contents() {
  for (const auto& [handle, storage] : storages_) {
    storage->live.clear();
    storage->writes.clear();
    storage->table.reset();
    for (WatchedParameter& parameter : storage->parameters) parameter = {parameter.footprint};
    storage->history.awaits_collective = false;
  }
}

void StorageTable::drop_freed(std::vector<void*>& handles) {
  std::erase_if(handles, [&](void* handle) {
    if (!framework_.storage_is_freed(handle)) return false;
    const auto entry = storages_.find(handle);
    // The vectors keep their memory for the next user.
    Storage& storage = *spare_.emplace_back(entry->second);
    storage.memory = nullptr;
    storage.is_unread = false;
    storage.history = {};
    storage.table.reset();
    storage.live.clear();
    storage.writes.clear();
    storage.labels.clear();
    storage.parameters.clear();
    storages_.erase(entry);
    dropped_.push_back(handle);
    return true;
  });
}

}  // namespace opscope
