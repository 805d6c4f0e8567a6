#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "base/selection.h"
#include "opscope/adapter.h"
#include "record/memory_tracker.h"
#include "record/module_norms.h"
#include "record/nan_flag.h"
#include "record/node_origins.h"
#include "record/optimizer_log.h"
#include "record/row_keeper.h"
#include "record/run_vitals.h"
#include "record/site_table.h"
#include "record/stall_watch.h"
#include "record/step_choice.h"
#include "record/step_clock.h"
#include "record/step_watch.h"
#include "record/symbols.h"
#include "record/tensor_saver.h"
#include "record/thread_state.h"
#include "record/value_tracker.h"
#include "trace/trace_writer.h"

namespace opscope {

struct ReplayedStep {
  BadStep bad;
  std::uint64_t twin = 0;  // the step of this run that takes its place and its number
};

struct RecorderOptions {
  Selection selection;
  std::uint64_t every = 1;                     // of the selected steps, one in this many is recorded
  std::uint64_t row_steps = kDefaultRowSteps;  // how many of the first steps get row sketches
  SaveRequest save;
  bool watches = false;
  std::optional<ReplayedStep> replay;
  WriterOptions writer;
  std::map<std::string, std::string> properties;
  // Called from inside an op, where nothing can be thrown, when a check for damage is due outside training.
  std::function<void()> request_check;
};

// What the program calls a tensor.
struct TensorName {
  Role role = Role::kParameter;
  std::string_view name;       // of optimizer state, its parameter's; may be empty
  std::string_view key;        // of optimizer state
  std::string_view part;       // a suffix for one of the plain tensors within a subclass
  std::string_view owner;      // of optimizer state, the name and part of its parameter
  std::string_view placement;  // of a DTensor
};

// Tensors are the framework's handles.
struct TrainedParameter {
  void* tensor = nullptr;
  void* gradient = nullptr;
  std::uint32_t group = 0;
};

// What tells a leaf from others, and the handle of its gradient.
using LeafGradients = std::vector<std::pair<void*, void*>>;

const adapter::OpType& hidden_kernel_type(const std::string& name);

// One recording of this process: turns what the adapter and the program's hooks report into a trace.
// Any thread may call it. Methods throw if the trace cannot be written; once finished, they do nothing.
class Recorder {
 public:
  Recorder(FolderMaker make_folder, RecorderOptions options, const adapter::Framework& framework, StackSource& stacks);

  // From the adapter (recorder_ops.cpp and recorder_nodes.cpp).
  void begin_op(ThreadState& thread, const adapter::OpStart& start);
  void end_op(ThreadState& thread, const adapter::OpEnd& end);
  void begin_node(ThreadState& thread, const adapter::NodeStart& start);
  void end_node(ThreadState& thread, const adapter::Tensor* leaf, const adapter::Tensor* gradient);
  void create_node(ThreadState& thread, std::uint64_t thread_id, std::uint64_t sequence);
  void store_allocations();

  // From the program's hooks (recorder_kernels.cpp). The tensors of a group follow one another.
  void enter_container(ThreadState& thread, Container container, std::span<const Crossing> tensors);
  void add_to_container(ThreadState& thread, const void* key, std::span<const Crossing> tensors);
  void leave_container(ThreadState& thread, const void* key, std::span<const Crossing> tensors);

  // From the program's hooks (recorder_graphs.cpp).
  void begin_capture(const void* graph);
  void end_capture();
  void forget_graph(const void* graph);
  void begin_replay(ThreadState& thread, const void* graph);
  void end_replay(ThreadState& thread, bool threw);

  // For a call that `thread.module_calls` has entered (recorder_modules.cpp). One that raised has no outputs.
  void end_module_call(ThreadState& thread, const void* module, std::span<void* const> outputs);

  // From the program's hooks (recorder_training.cpp). Tensors are the framework's handles.
  void begin_backward(ThreadState& thread, std::span<void* const> roots, std::span<void* const> seeds);
  // For the backward pass that is about to begin: a hook adds this leaf's gradient to that tensor, and drops it.
  void note_main_gradient(void* leaf, void* gradient);
  void fail_backward(const ThreadState& thread, std::string_view message);
  void end_backward(ThreadState& thread, bool ends_step);
  void begin_update(ThreadState& thread, std::uint64_t signaller, bool has_closure);
  void end_update(ThreadState& thread, std::uint64_t signaller, std::optional<StepSignal> signal);
  void mark_loss_scale(void* scale);
  void note_returned(std::string_view name, void* on_host);
  OptimizerId add_optimizer(std::string_view type, std::string_view torch_type, const GivenGroup& defaults);
  void note_update(OptimizerId optimizer, std::vector<GivenGroup> groups);
  // Each flag is a number that is not 0 if a gradient has overflowed.
  void note_scaler_decision(OptimizerId optimizer, std::span<void* const> overflow_flags);
  // Just after an update, or before the first.
  void note_parameters(OptimizerId optimizer, bool is_initial, std::span<const TrainedParameter> parameters);
  void note_data_wait(double seconds, std::uint64_t batches);
  // Fills in the event's time, stack and type (recorder_loop.cpp).
  void note_loop_event(ThreadState& thread, LoopEvent event, std::string_view type);
  void label(void* tensor, const TensorName& name, std::optional<Shard> shard = {});
  void forget_module(const void* module) { sites_.forget_module(module); }

  // From the program's hooks (recorder_samples.cpp). Fills in the batch's step, dataset and tensors.
  void note_batch(LoadedBatch batch, std::string_view dataset, std::span<void* const> tensors);

  // From the program's hooks, under --watch and in a replay (recorder_watch.cpp).
  void note_gradients(const LeafGradients& gradients);
  // Waits for the devices, if there has been a loss since it last did. `gradients` is called without the lock.
  std::optional<Alarm> judge_step(Sequel sequel, const std::function<LeafGradients()>& gradients);
  void note_unused_loss(void* loss);  // that the program has ended on, without a backward pass
  void note_learning_rates(std::vector<std::optional<double>> rates);
  void note_unscaled_loss(void* loss);
  void note_bad_step(const BadStep& bad);
  void begin_training();
  bool watch_is_over();
  void forget_values(std::span<void* const> tensors);  // which were overwritten unseen

  // Something that cannot be seen, which every verdict must mention.
  void add_notice(std::string_view message);

  // The exception with which the recording is about to finish. The outermost frame comes first.
  void note_exception_at(std::span<const FrameDescription> frames);

  std::filesystem::path folder();  // empty until the first op
  // `move` renames the folder, if there is one yet, and returns its new path.
  void move_folder(const std::function<std::filesystem::path(const std::filesystem::path&)>& move);
  std::uint64_t step();
  bool step_has_ended();
  bool step_is_recorded();
  bool is_observing();
  TracePosition commit_all();
  bool wait_for_devices();  // returns whether any is in use
  bool nan_flag_is_raised();
  bool lower_nan_flag();

  const adapter::Framework& framework() const { return framework_; }

  template <class Action>
  void with_symbols(const Action& action) {
    const std::lock_guard lock(mutex_);
    action(std::as_const(symbols_));
  }

  void finish(Outcome outcome, std::string_view message);

 private:
  // Runs `action` under the lock, unless the recording has finished. What it adds may wait for a later commit.
  template <class Action>
  void transact(const Action& action, bool commits = true, const Op* ended = nullptr) {
    std::unique_lock lock(mutex_);
    if (!writer_is_open_) return;
    action();
    devices_.submit();
    memory_.update(ended);
    constexpr std::uint64_t kCallsPerPoll = 16;
    if (!devices_.is_idle() && !graphs_.is_capturing() && ++calls_with_devices_busy_ % kCallsPerPoll == 0)
      devices_.poll();
    if (commits) writer_.commit();
    if (storages_.has_dropped()) unwatch_dropped_storages(lock);
  }

  void unwatch_dropped_storages(std::unique_lock<SpinLock>& lock);

  void add_filters();
  void add_module_call(ModuleCall call, std::span<void* const> outputs, bool is_forward);
  Site capture_site(ThreadState& thread, bool in_backward = false);
  OpenOp& open_op(ThreadState& thread, const adapter::OpStart& start, Site site);
  void close_op(ThreadState& thread, const adapter::OpEnd& end);
  void tell_listener(const ThreadState& thread, const adapter::OpStart& start);
  void tell_listener(const ThreadState& thread, const adapter::OpEnd& end);
  void place(ThreadState& thread, const adapter::OpStart& start, OpenOp& op);
  void read_arguments(const adapter::OpStart& start, OpenOp& op, bool reads_part);
  void add_collective(const adapter::OpStart& start, OpenOp& op);
  void mark_stream(CollectiveId reached);
  void note_stall(bool is_stalled, CollectiveId reached) noexcept;
  void skip_op(const OpenOp& op, const adapter::OpEnd& end);
  void record_op(ThreadState& thread, OpenOp& op, const adapter::OpEnd& end);
  LiveValue record_output(const OpenOp& op, std::size_t index, const adapter::Tensor& tensor,
                          const std::optional<Digest>& digest);
  void digest_source_in_flight(const OpenOp& op, const adapter::Tensor& copy, const LiveValue& value);
  void recheck_inputs(OpenOp& op, const adapter::OpEnd& end);
  NodeKey key_of(const adapter::NodeRef& node);
  Mishap note_mishap(const OpenOp& op, const adapter::OpEnd& end);
  void add_spots(ValueId value, const adapter::Tensor& tensor, SpotKind kind);
  const adapter::Devices* devices_to_wait_for() const { return options_.replay ? &framework_.devices : nullptr; }
  void await_devices();
  bool are_finite(const LeafGradients& gradients);
  void measure_gradients(const LeafGradients& gradients, const std::function<void(const void*, double)>& take);

  static Container* container_around(ThreadState& thread, const Site& site, bool grad_enabled);
  void check_before_op(ThreadState& thread, const Container& container, const adapter::OpStart& start);
  static void note_made(ThreadState& thread, const OpenOp& op);
  static void open_library_op(ThreadState& thread, const adapter::OpStart& start);
  void close_library_op(ThreadState& thread, const adapter::OpEnd& end);
  void find_hidden_kernel(ThreadState& thread, const Container& container, std::span<const adapter::Tensor> tensors,
                          std::optional<std::uint32_t> group);
  void end_launch(ThreadState& thread, const adapter::OpEnd& end);
  void close_kernel(ThreadState& thread, adapter::OpEnd end, bool tells_listener);

  std::vector<adapter::Tensor> describe_all(std::span<void* const> handles) const;
  std::optional<LiveValue> mark(MarkKind kind, const adapter::Tensor& tensor);
  void note_losses(std::span<const adapter::Tensor> losses);
  Leaf identify_leaf(const adapter::Tensor& leaf);
  void mark_gradient(Leaf leaf, const adapter::Tensor& gradient);
  void mark_main_gradient(OpenNode& node);
  void note_loss(double loss, std::uint64_t step);
  void note_late_nonfinite(const Digest& digest, const StorageHistory& history);
  ValueId note_state(const adapter::Tensor& tensor, const Shard* shard, std::optional<ModuleTally::Parameter> tallied,
                     ModuleTally::Norm which);

  // These call back in the devices' turn: not at all, or with nothing, if the tensor has no statistics.
  void with_number(void* handle, const std::function<void(double)>& take);
  void with_number(const adapter::Tensor& tensor, const std::function<void(double)>& take);
  void with_norm(const adapter::Tensor& tensor, const LiveValue& value,
                 const std::function<void(std::optional<double>)>& take);
  void end_step(ThreadState& thread, std::uint64_t signaller, StepSignal signal);
  void follow_clock();
  // What is called during a capture does not run then.
  bool step_is_selected() const { return !graphs_.is_capturing() && steps_.contains(clock_.step()); }
  bool keeps_rows_of(const OpenOp& op) const {
    return rows_.is_on(op.record.step) && op.record.phase == Phase::kForward && op.kind != OpKind::kView;
  }
  std::uint64_t now_ns() const;

  const RecorderOptions options_;
  const adapter::Framework& framework_;
  const std::chrono::steady_clock::time_point start_time_ = std::chrono::steady_clock::now();

  std::atomic<NodeId> failed_node_ = 0;

  SpinLock mutex_;  // guards all below; never held while waiting for the program's interpreter
  RunVitals vitals_;
  TraceWriter writer_;
  bool writer_is_open_ = true;
  Symbols symbols_;
  SiteTable sites_;
  StorageTable storages_;
  DeviceQueue devices_;
  ValueTracker values_;
  CapturedGraphs graphs_;
  MemoryTracker memory_;
  TensorSaver saver_;
  RowKeeper rows_;
  OptimizerLog optimizers_;
  NodeOrigins node_origins_;
  StepChoice steps_;
  StepClock clock_;
  StepWatch watch_;
  bool awaits_judgement_ = false;
  bool has_measured_gradients_ = false;
  bool has_batches_ = false;
  std::map<std::pair<StackId, SpotKind>, int> spotted_;
  ModuleTally module_tally_;
  std::unordered_map<TextId, std::uint64_t> collectives_by_group_;
  std::unordered_map<const void*, void*> main_gradients_;  // by leaf, during a backward pass
  Site backward_site_;                                     // of the latest call to backward
  CollectiveId last_collective_ = 0;
  const char* collective_device_ = nullptr;  // of the last one, unless that was the host
  std::uint64_t calls_with_devices_busy_ = 0;
  NanFlag nan_flag_;
  std::vector<ValueId> returned_values_;
  std::vector<LoopEvent> waiting_events_;
  std::set<std::string> notices_;
  StackId exception_stack_ = 0;
  std::uint64_t written_step_ = 0;
  bool observing_ = false;
  OpId last_op_ = 0;
  NodeId last_node_ = 0;
  std::uint64_t last_time_ns_ = 0;
  StallWatch stalls_{framework_, std::bind_front(&Recorder::note_stall, this)};  // last, so that it stops first
};

}  // namespace opscope
