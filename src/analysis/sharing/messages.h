// What the processes that share a diagnosis tell one another, as bytes. Both sides must be of one version.
#pragma once

#include <compare>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/diagnose/diagnose_process.h"

namespace opscope::sharing {

// Two disks may each have a folder of one name, after a restart that has moved a rank.
struct FolderKey {
  std::uint32_t rank = 0;
  std::uint32_t attempt = 0;
  std::uint64_t started_ns = 0;

  auto operator<=>(const FolderKey&) const = default;
};

// What a process finds on its disk.
struct Offer {
  std::map<FolderKey, std::uint64_t> folders;  // with the size of their steps
  std::optional<std::uint64_t> world_size;
};

// What it is to diagnose.
struct Share {
  std::vector<FolderKey> folders;
  ProcessScope scope;
};

// For each folder of its share.
using Answer = std::vector<ProcessDiagnosis>;

// For those three types. Decoding makes only plain data, and throws Error if the bytes are not such a message.
template <class Message>
std::string encode(Message message);
template <class Message>
Message decode(std::string_view bytes);

}  // namespace opscope::sharing
