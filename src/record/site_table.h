#pragma once

#include <tsl/robin_map.h>

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "record/spin_lock.h"
#include "record/stack_source.h"
#include "record/symbols.h"

namespace opscope {

// Where in the program something happened.
struct Site {
  StackId stack = 0;
  ModuleId module = 0;
  bool suppressed = false;

  bool operator==(const Site&) const = default;
};

// One thread's last stack. Consecutive ops share most of their frames, so only the rest is looked up.
struct StackCache {
  struct Level {
    RawFrame frame;
    Site site;
  };
  struct Call {
    ModuleId module;
    ModuleId caller;
  };

  // The innermost call of this module on that stack.
  std::optional<Call> find_call(const void* module) const;

  std::vector<RawFrame> captured;
  std::vector<Level> levels;  // outermost first
  Site base;
  std::uint64_t generation = 0;
};

// Turns the calling thread's stack into a Site. Takes `mutex` itself, and never holds it while it calls the source.
class SiteTable {
 public:
  SiteTable(StackSource& source, Symbols& symbols, SpinLock& mutex)
      : source_(source), symbols_(symbols), mutex_(mutex) {}

  // The site of `base` with this thread's frames on top, from those within `outer` inwards.
  Site capture(StackCache& cache, Site base, const void* outer);
  const void* innermost_frame() { return source_.innermost_frame(); }

  void forget_module(const void* module);

 private:
  struct KnownFrame {
    FrameId id;
    FrameUse use;
  };
  struct Call {
    const void* code;
    std::int32_t position;
    StackId caller;

    bool operator==(const Call&) const = default;
  };
  struct CallHash {
    std::size_t operator()(const Call& call) const {
      return mix_hash(reinterpret_cast<std::uintptr_t>(call.code) + (std::uint64_t{call.caller} << 40),
                      static_cast<std::uint64_t>(call.position) << 24);
    }
  };
  static constexpr StackId kSuppressed = ~StackId{0};

  Site descend(Site caller, const RawFrame& frame, std::unique_lock<SpinLock>& lock);
  StackId extend(StackId caller, const RawFrame& frame, std::unique_lock<SpinLock>& lock);
  ModuleId identify(const void* module, ModuleId caller, std::unique_lock<SpinLock>& lock);

  StackSource& source_;
  Symbols& symbols_;
  SpinLock& mutex_;
  std::map<std::pair<const void*, std::int32_t>, KnownFrame> frames_;
  tsl::robin_map<Call, StackId, CallHash> stacks_;
  // A module that several others share goes by the one that calls it, so each has pairs of caller and id.
  tsl::robin_map<const void*, std::vector<std::pair<ModuleId, ModuleId>>, AddressHash> modules_;
  std::atomic<std::uint64_t> generation_ = 0;
};

}  // namespace opscope
