// What each of Linux's system calls does to files.
#pragma once

#include <cstdint>

namespace opscope {

enum class FileUse : std::uint8_t {
  kNone,
  kRefused,  // it would get round the others, or is newer than this table
  kLook,
  kOpen,
  kCreate,
  kRemove,
  kRemoveFolder,
  kRename,
  kLink,
  kTruncate,
  kSetAttributes,
  kBind,
  kConnect,
  kGetFolder,
  // These go by a descriptor, which is the argument `folder`.
  kWrite,
  kWriteVector,
  kSendMessage,
  kTransfer,
  kChange,
  kControl,
  kMap,
  kList,
  kEndListing,
};

inline constexpr int kNoArgument = -1;

// By the positions of the call's arguments.
struct PathArgument {
  int folder = kNoArgument;
  int path = kNoArgument;
};

struct SystemCall {
  FileUse use = FileUse::kNone;
  PathArgument first;
  PathArgument second;
  int flags = kNoArgument;
  bool follows_link = true;  // at the path's end, unless the flags say otherwise
};

SystemCall describe_system_call(long number);

}  // namespace opscope
