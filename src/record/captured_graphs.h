#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "opscope/adapter.h"
#include "record/storage_table.h"
#include "record/symbols.h"

namespace opscope {

// What a CUDA graph does each time that it is replayed. The tensors outlast the program's own descriptions.
struct CapturedGraph {
  struct Gradient {
    adapter::Tensor leaf;
    adapter::Tensor gradient;
  };

  std::uint64_t ops = 0;
  std::vector<adapter::Tensor> inputs;  // kUpdate for those that a kernel was given, and may write
  std::vector<adapter::Tensor> outputs;
  std::vector<adapter::Tensor> losses;
  std::vector<Gradient> gradients;
  bool has_backward = false;
  std::optional<StepSignal> signal;  // with which it ends a step
};

// Learns that from the ops that are called during a capture, which do not run then. Not thread-safe.
class CapturedGraphs {
 public:
  CapturedGraphs(const adapter::Framework& framework, Symbols& symbols, StorageTable& storages)
      : framework_(framework), symbols_(symbols), storages_(storages) {}

  // `key` names a graph until it is forgotten or captured again.
  void begin_capture(const void* key);
  void end_capture();
  void forget(const void* key);
  void clear();

  bool is_capturing() const { return capture_ != nullptr; }

  // These are for the graph that is being captured.
  void note_start(const adapter::OpStart& start);
  void note_results(std::span<const adapter::Tensor> results);
  void note_backward(std::span<const adapter::Tensor> losses);
  void note_gradient(const adapter::Tensor& leaf, const adapter::Tensor& gradient);
  void note_step_end(StepSignal signal) { capture_->graph.signal = signal; }

  // Without the tensors that have been freed since. Nothing if it was captured before the recording.
  std::optional<CapturedGraph> find(const void* key);

 private:
  struct Entry {
    CapturedGraph graph;
    std::vector<void*> watched;
  };
  using Place = std::pair<const Geometry*, std::int64_t>;
  struct Use {
    std::vector<Place> read;
    std::vector<Place> written;
  };

  adapter::Tensor keep(adapter::Tensor tensor);
  bool add_once(std::vector<Place>& places, const adapter::Tensor& tensor);
  void drop_freed(CapturedGraph& graph) const;

  const adapter::Framework& framework_;
  Symbols& symbols_;
  StorageTable& storages_;
  std::map<const void*, Entry> graphs_;
  Entry* capture_ = nullptr;
  std::map<void*, Use> uses_;  // by storage, during a capture
};

}  // namespace opscope
