#include "record/storage_table.h"

namespace opscope {
namespace {

// Most tensors die young, and a watched handle pins a crumb of the program's heap, so the young are looked at often.
constexpr std::size_t kMostYoung = 8;

}  // namespace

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
  if (spare_.empty()) spare_.push_back(&pool_.emplace_back());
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
