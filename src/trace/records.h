// The records of a trace; docs/format.md describes them. Each fields() gives the order on disk.
// Released traces must stay readable: append fields and add record types, but reorder and renumber nothing.
#pragma once

#include <bit>
#include <compare>
#include <cstdint>
#include <limits>
#include <span>
#include <string_view>
#include <tuple>

#include "opscope/dtype.h"
#include "opscope/op_types.h"

namespace opscope {

// Ids count from 1 within one process's trace, and 0 means none.
using TextId = std::uint32_t;
using FrameId = std::uint32_t;
using StackId = std::uint32_t;
using ModuleId = std::uint32_t;
using OpTypeId = std::uint32_t;
using LayoutId = std::uint32_t;
using OptimizerId = std::uint32_t;
using OpId = std::uint64_t;
using ValueId = std::uint64_t;
using NodeId = std::uint64_t;
using CollectiveId = std::uint64_t;
using SettingsId = std::uint64_t;
using StorageId = std::uint64_t;

// How far a recording has come.
struct TracePosition {
  std::uint64_t step = 0;
  OpId last_op = 0;
  NodeId last_node = 0;
};

enum class RecordType : std::uint8_t {
  kSeal = 1,
  kProperty = 2,
  kText = 3,
  kFrame = 4,
  kStack = 5,
  kModule = 6,
  kOpType = 7,
  kLayout = 8,
  kLabel = 9,
  kNotice = 10,
  kEnding = 11,
  kFilters = 12,
  kOptimizer = 13,
  kBadStep = 14,
  kReturned = 15,
  kVitalChange = 16,
  kStepSummary = 17,
  kValue = 32,
  kLateDigest = 33,
  kOp = 34,
  kNode = 35,
  kMark = 36,
  kStepEnd = 37,
  kAllocation = 38,
  kRelease = 39,
  kBackwardFailure = 40,
  kCollective = 41,
  kParameterState = 42,
  kModuleCall = 43,
  kGroupSettings = 44,
  kOptimizerUpdate = 45,
  kScalerDecision = 46,
  kDeviceStall = 47,
  kRows = 48,
  kLoopEvent = 49,
  kLoadedBatch = 50,
  kSpots = 51,
};

constexpr bool belongs_to_steps(RecordType type) { return type >= RecordType::kValue; }

// The last record of a file that was closed in good order.
struct Seal {
  static constexpr auto kType = RecordType::kSeal;
  static auto fields(auto&) { return std::tie(); }
};

// ---- The index file: what every step may refer to.

struct Property {
  static constexpr auto kType = RecordType::kProperty;
  std::string_view key;
  std::string_view value;
  static auto fields(auto& r) { return std::tie(r.key, r.value); }
};

struct Text {
  static constexpr auto kType = RecordType::kText;
  TextId id = 0;
  std::string_view bytes;
  static auto fields(auto& r) { return std::tie(r.id, r.bytes); }
};

// What the recording was limited to. Every recording has this record, even if it holds everything.
struct Filters {
  static constexpr auto kType = RecordType::kFilters;
  static constexpr std::uint64_t kOpenEnd = std::numeric_limits<std::uint64_t>::max();
  std::uint64_t first_step = 0;
  std::uint64_t end_step = kOpenEnd;
  std::uint64_t every = 1;
  std::span<const TextId> ops;  // these four are patterns
  std::span<const TextId> skipped_ops;
  std::span<const TextId> modules;
  std::span<const TextId> skipped_modules;
  static auto fields(auto& r) {
    return std::tie(r.first_step, r.end_step, r.every, r.ops, r.skipped_ops, r.modules, r.skipped_modules);
  }
};

enum class CodeOwner : std::uint8_t { kUser, kLibrary, kFramework };

struct Frame {
  static constexpr auto kType = RecordType::kFrame;
  FrameId id = 0;
  TextId file = 0;
  TextId function = 0;
  std::uint32_t line = 0;
  TextId source = 0;  // the line as it read during the run
  CodeOwner owner = CodeOwner::kUser;
  FrameId no_grad = 0;  // the `with` or decorator that turns gradients off around this line
  static auto fields(auto& r) { return std::tie(r.id, r.file, r.function, r.line, r.source, r.owner, r.no_grad); }
};

struct Stack {
  static constexpr auto kType = RecordType::kStack;
  StackId id = 0;
  StackId caller = 0;
  FrameId frame = 0;
  static auto fields(auto& r) { return std::tie(r.id, r.caller, r.frame); }
};

struct Module {
  static constexpr auto kType = RecordType::kModule;
  ModuleId id = 0;
  TextId path = 0;
  TextId type = 0;
  TextId root_type = 0;
  bool root_has_parameters = false;
  bool is_unregistered = false;  // it, or one that holds it, was called by a module that does not hold it
  static auto fields(auto& r) {
    return std::tie(r.id, r.path, r.type, r.root_type, r.root_has_parameters, r.is_unregistered);
  }
};

struct OpType {
  static constexpr auto kType = RecordType::kOpType;
  OpTypeId id = 0;
  TextId name = 0;
  OpKind kind = OpKind::kCompute;
  std::span<const TextId> slots;  // the names of its arguments, then of its results
  static auto fields(auto& r) { return std::tie(r.id, r.name, r.kind, r.slots); }
};

struct Layout {
  static constexpr auto kType = RecordType::kLayout;
  LayoutId id = 0;
  DType dtype = DType::kOther;
  TextId device = 0;
  TextId special = 0;  // why such a tensor is no plain array: "sparse", "fake", the name of an unknown dtype
  std::span<const std::int64_t> shape;
  std::span<const std::int64_t> strides;
  std::span<const std::int64_t> global_shape;  // these two are empty unless it is a shard
  std::span<const std::int64_t> global_offset;
  std::span<const std::int64_t> dense_shape;  // of a sparse tensor, whose stored values are what `shape` describes
  static auto fields(auto& r) {
    return std::tie(r.id, r.dtype, r.device, r.special, r.shape, r.strides, r.global_shape, r.global_offset,
                    r.dense_shape);
  }
};

enum class Role : std::uint8_t { kParameter, kBuffer, kOptimizerState };

// Names every value, earlier or later, that starts within a range of a storage. The last label wins.
struct Label {
  static constexpr auto kType = RecordType::kLabel;
  StorageId storage = 0;
  std::uint64_t first_byte = 0;
  std::uint64_t end_byte = 0;
  Role role = Role::kParameter;
  TextId name = 0;
  TextId placement = 0;  // of the DTensor whose local part it is
  TextId key = 0;        // of optimizer state: "exp_avg"
  TextId owner = 0;      // of optimizer state: the name of its parameter's label
  static auto fields(auto& r) {
    return std::tie(r.storage, r.first_byte, r.end_byte, r.role, r.name, r.placement, r.key, r.owner);
  }
};

// One entry of a parameter group. None is stored for a value that is neither a number nor a text.
struct OptimizerSetting {
  TextId name = 0;
  std::uint32_t item = 0;  // its position in a tuple such as betas, counted from 1; 0 outside tuples
  ScalarKind kind = ScalarKind::kInteger;
  std::int64_t bits = 0;  // as in a Scalar

  double number() const { return kind == ScalarKind::kReal ? std::bit_cast<double>(bits) : static_cast<double>(bits); }
  auto operator<=>(const OptimizerSetting&) const = default;
  static auto fields(auto& r) { return std::tie(r.name, r.item, r.kind, r.bits); }
};

struct Optimizer {
  static constexpr auto kType = RecordType::kOptimizer;
  OptimizerId id = 0;
  TextId type = 0;
  TextId torch_type = 0;                       // the class of torch's whose step it runs; 0 if its step is another
  std::span<const OptimizerSetting> defaults;  // without those that are tensors
  static auto fields(auto& r) { return std::tie(r.id, r.type, r.torch_type, r.defaults); }
};

// Something that whoever reads the trace must be told.
struct Notice {
  static constexpr auto kType = RecordType::kNotice;
  std::string_view message;
  static auto fields(auto& r) { return std::tie(r.message); }
};

enum class Outcome : std::uint8_t { kFinished, kException, kStoppedOnDamage, kRecorderFailed };

struct Ending {
  static constexpr auto kType = RecordType::kEnding;
  Outcome outcome = Outcome::kFinished;
  std::uint64_t time_ns = 0;
  std::string_view message;
  StackId stack = 0;  // at which the exception was raised
  static auto fields(auto& r) { return std::tie(r.outcome, r.time_ns, r.message, r.stack); }
};

enum class Trouble : std::uint8_t {
  kLossSpike,
  kGradientSpike,
  kInfiniteLoss,  // with finite gradients, or none that reach an update
  kNanLoss,
  kGradient,   // not finite
  kOtherRank,  // in this step or the one before
};

constexpr bool is_spike(Trouble trouble) { return trouble <= Trouble::kGradientSpike; }

// A tensor, number or text among what the recorded function has returned.
struct Returned {
  static constexpr auto kType = RecordType::kReturned;
  std::string_view name;  // the way to it: "result[0].logits"
  DType dtype = DType::kOther;
  std::span<const std::int64_t> shape;
  std::string_view digest;
  static auto fields(auto& r) { return std::tie(r.name, r.dtype, r.shape, r.digest); }
};

// What watching has found wrong with a step. A replay has the one that it is to meet again.
struct BadStep {
  static constexpr auto kType = RecordType::kBadStep;
  std::uint64_t step = 0;
  Trouble trouble = Trouble::kNanLoss;
  std::uint64_t value_bits = 0;  // of doubles: the loss or the gradient norm, and for a spike what it had been
  std::uint64_t usual_bits = 0;
  std::uint64_t highest_bits = 0;
  bool is_kept = false;

  double value() const { return std::bit_cast<double>(value_bits); }
  double usual() const { return std::bit_cast<double>(usual_bits); }
  double highest() const { return std::bit_cast<double>(highest_bits); }
  static auto fields(auto& r) {
    return std::tie(r.step, r.trouble, r.value_bits, r.usual_bits, r.highest_bits, r.is_kept);
  }
};

// The first NaN comes before an Inf loss, and that before a spike.
inline bool is_more_urgent(const BadStep& a, const BadStep& b) {
  constexpr int kOrder[] = {2, 2, 1, 0, 0, 3};
  const auto key = [&](const BadStep& bad) {
    return std::tuple(kOrder[static_cast<int>(bad.trouble)], bad.step, bad.trouble);
  };
  return key(a) < key(b);
}

// ---- The vitals file.

struct VitalChange {
  static constexpr auto kType = RecordType::kVitalChange;
  std::string_view key;
  std::string_view text;
  bool appends = false;
  static auto fields(auto& r) { return std::tie(r.key, r.text, r.appends); }
};

// ---- The summary file, which also has Text records of its own.

// 0 for none, or else 1 + the bits of a float.
using Figure = std::uint64_t;

struct ModuleFigures {
  TextId module = 0;
  Figure gradient_norm = 0;
  Figure parameter_norm = 0;
  static auto fields(auto& r) { return std::tie(r.module, r.gradient_norm, r.parameter_norm); }
};

struct StepFigures {
  static constexpr auto kType = RecordType::kStepSummary;
  std::uint64_t step = 0;
  std::uint64_t time_ns = 0;
  Figure loss = 0;
  Figure gradient_norm = 0;
  Figure loss_scale = 0;
  std::span<const ModuleFigures> modules;
  std::span<const Figure> learning_rates;  // of the groups of the optimizers that stepped
  std::span<const Figure> update_norms;    // one for each of `modules`, or none
  static auto fields(auto& r) {
    return std::tie(r.step, r.time_ns, r.loss, r.gradient_norm, r.loss_scale, r.modules, r.learning_rates,
                    r.update_norms);
  }
};

// ---- The step files.

enum class Origin : std::uint8_t {
  kComputed,       // by its op, from that op's inputs or, if it has sources, from those
  kView,           // of the memory that its sources wrote
  kOutside,        // written by nothing that was recorded
  kUninitialized,  // allocated by its op and not yet written
  kUnverified,     // computed by its op, a kernel, unless its digest turns out to be that of its source
};

// A value's digest: its own, or that of an earlier value with the same elements.
struct DigestRef {
  std::string_view encoded;  // see digest_codec.h
  ValueId lender = 0;
  bool rearranged = false;  // reordered or repeated, so the lender's sketch and checksum do not apply

  bool is_known() const { return !encoded.empty() || lender != 0; }
  static auto fields(auto& r) { return std::tie(r.encoded, r.lender, r.rearranged); }
};

// The contents of one tensor at one time. Writing to a tensor makes a new value.
struct Value {
  static constexpr auto kType = RecordType::kValue;
  ValueId id = 0;
  OpId op = 0;  // that returned or wrote it
  StorageId storage = 0;
  std::uint64_t first_byte = 0;
  LayoutId layout = 0;
  Origin origin = Origin::kComputed;
  bool requires_grad = false;
  std::span<const ValueId> sources;
  DigestRef digest;
  static auto fields(auto& r) {
    return std::tie(r.id, r.op, r.storage, r.first_byte, r.layout, r.origin, r.requires_grad, r.sources, r.digest);
  }
};

struct LateDigest {
  static constexpr auto kType = RecordType::kLateDigest;
  ValueId value = 0;
  DigestRef digest;
  static auto fields(auto& r) { return std::tie(r.value, r.digest); }
};

// The sketches of a value's first rows. Of several records for one value, the longest holds.
struct Rows {
  static constexpr auto kType = RecordType::kRows;
  ValueId value = 0;
  std::string_view sketches;  // 16 f32 for each row
  static auto fields(auto& r) { return std::tie(r.value, r.sketches); }
};

// A tensor in one of an op's slots.
struct Port {
  ValueId value = 0;
  std::uint32_t item = 0;  // its position in a list, counted from 1; 0 outside lists
  std::uint16_t slot = 0;
  Access access = Access::kRead;
  static auto fields(auto& r) { return std::tie(r.value, r.item, r.slot, r.access); }
};

struct Scalar {
  std::int64_t bits = 0;  // an integer, a double's bits, 0 or 1, or a TextId
  std::uint32_t item = 0;
  std::uint16_t slot = 0;
  ScalarKind kind = ScalarKind::kInteger;

  double number() const { return kind == ScalarKind::kReal ? std::bit_cast<double>(bits) : static_cast<double>(bits); }
  static auto fields(auto& r) { return std::tie(r.bits, r.item, r.slot, r.kind); }
};

// Ops are in the first three. The last is for findings about data that came from outside.
enum class Phase : std::uint8_t { kForward, kBackward, kOptimizer, kInput };

struct Op {
  static constexpr auto kType = RecordType::kOp;
  OpId id = 0;
  std::uint64_t step = 0;
  std::uint64_t start_ns = 0;  // since the recording began
  std::uint64_t duration_ns = 0;
  NodeId node = 0;                 // the autograd node that it ran in
  std::uint64_t created_node = 0;  // 1 + the sequence number of the autograd node that it made, or 0
  OpTypeId type = 0;
  StackId stack = 0;
  ModuleId module = 0;
  std::uint32_t thread = 0;
  Phase phase = Phase::kForward;
  bool threw = false;
  bool in_optimizer = false;  // in an optimizer's or a scaler's own method, unlike clipping or an update by hand
  std::span<const Port> inputs;
  std::span<const Port> outputs;
  std::span<const Scalar> scalars;
  CollectiveId collective = 0;
  static auto fields(auto& r) {
    return std::tie(r.id, r.step, r.start_ns, r.duration_ns, r.node, r.created_node, r.type, r.stack, r.module,
                    r.thread, r.phase, r.threw, r.inputs, r.outputs, r.scalars, r.collective, r.in_optimizer);
  }
};

enum class ModuleMode : std::uint8_t { kUnknown, kTraining, kEvaluation };

// One call of a module in which an op was recorded. It is stored when it ends, and so after the calls within it.
struct ModuleCall {
  static constexpr auto kType = RecordType::kModuleCall;
  ModuleId module = 0;
  std::uint64_t step = 0;
  std::uint32_t thread = 0;
  OpId first_op = 0;  // its ops are those of its thread from this one to the next
  OpId last_op = 0;
  ModuleMode mode = ModuleMode::kUnknown;  // as it began
  bool is_outermost = false;               // neither a module nor a backward pass has called it
  std::span<const ValueId> outputs;        // the tensors that it returned, with 0 for one that no recorded op has met
  static auto fields(auto& r) {
    return std::tie(r.module, r.step, r.thread, r.first_op, r.last_op, r.mode, r.is_outermost, r.outputs);
  }
};

// A call that all members of a group of processes must make. It is stored before the call, which may never return.
struct Collective {
  static constexpr auto kType = RecordType::kCollective;
  CollectiveId id = 0;
  std::uint64_t step = 0;
  std::uint64_t time_ns = 0;
  OpTypeId type = 0;
  StackId stack = 0;
  ModuleId module = 0;
  Phase phase = Phase::kForward;
  TextId group = 0;
  std::uint32_t group_size = 0;
  std::uint64_t sequence = 0;  // among the group's recorded calls, from 1
  std::uint64_t elements = 0;  // of the tensors that it reads, or of all if it reads none
  static auto fields(auto& r) {
    return std::tie(r.id, r.step, r.time_ns, r.type, r.stack, r.module, r.phase, r.group, r.group_size, r.sequence,
                    r.elements);
  }
};

// A device has made no progress for a second, or does again. The calls after `reached` are queued and have not begun.
struct DeviceStall {
  static constexpr auto kType = RecordType::kDeviceStall;
  bool is_stalled = false;
  std::uint64_t time_ns = 0;
  CollectiveId reached = 0;
  static auto fields(auto& r) { return std::tie(r.is_stalled, r.time_ns, r.reached); }
};

// Identifies an autograd node by the thread that made it and its number there, or by the leaf that it feeds.
// All zero for an input that needs no gradient.
struct NodeKey {
  std::uint32_t thread = 0;
  std::uint64_t sequence = 0;
  ValueId leaf = 0;
  static auto fields(auto& r) { return std::tie(r.thread, r.sequence, r.leaf); }
};

struct NodeEdge {
  NodeKey target;
  std::uint32_t input = 0;
  static auto fields(auto& r) { return std::tie(r.target, r.input); }
};

// One execution of an autograd node.
struct Node {
  static constexpr auto kType = RecordType::kNode;
  NodeId id = 0;
  NodeId enclosing = 0;  // the node whose backward started this backward pass
  std::uint64_t step = 0;
  TextId name = 0;
  NodeKey key;
  OpId forward_op = 0;
  StackId forward_stack = 0;
  ModuleId module = 0;
  std::span<const NodeEdge> edges;
  OpId function_op = 0;  // if a custom function made it, the first op after that began
  static auto fields(auto& r) {
    return std::tie(r.id, r.enclosing, r.step, r.name, r.key, r.forward_op, r.forward_stack, r.module, r.edges,
                    r.function_op);
  }
};

enum class MarkKind : std::uint8_t {
  kLoss,       // a backward pass starts from it
  kSeed,       // the gradient that a backward pass starts with
  kGradient,   // of the leaf `subject`, just after accumulation
  kLossScale,  // GradScaler's, in this step

};

struct Mark {
  static constexpr auto kType = RecordType::kMark;
  MarkKind kind = MarkKind::kLoss;
  std::uint64_t step = 0;
  OpId after_op = 0;
  ValueId value = 0;
  ValueId subject = 0;
  static auto fields(auto& r) { return std::tie(r.kind, r.step, r.after_op, r.value, r.subject); }
};

// A parameter that requires a gradient, as an optimizer has left it. A shard's values are digested under their global
// indices, and have the local ones as their source.
struct ParameterState {
  static constexpr auto kType = RecordType::kParameterState;
  std::uint64_t step = 0;
  bool is_initial = false;  // as the optimizer found it, before its first recorded update
  ValueId parameter = 0;
  ValueId gradient = 0;  // that the update used; 0 if there was none
  OptimizerId optimizer = 0;
  std::uint32_t group = 0;  // an index into that optimizer's groups
  static auto fields(auto& r) { return std::tie(r.step, r.is_initial, r.parameter, r.gradient, r.optimizer, r.group); }
};

// Equal settings are stored once in each step file that needs them.
struct GroupSettings {
  static constexpr auto kType = RecordType::kGroupSettings;
  SettingsId id = 0;
  std::span<const OptimizerSetting> settings;
  static auto fields(auto& r) { return std::tie(r.id, r.settings); }
};

// An optimizer's step was called. A fused one is called even for an update that it then skips.
struct OptimizerUpdate {
  static constexpr auto kType = RecordType::kOptimizerUpdate;
  std::uint64_t step = 0;
  OpId after_op = 0;
  OptimizerId optimizer = 0;
  std::span<const SettingsId> groups;
  static auto fields(auto& r) { return std::tie(r.step, r.after_op, r.optimizer, r.groups); }
};

// Whether GradScaler has let an optimizer update its parameters.
struct ScalerDecision {
  static constexpr auto kType = RecordType::kScalerDecision;
  std::uint64_t step = 0;
  OptimizerId optimizer = 0;
  bool skipped = false;
  static auto fields(auto& r) { return std::tie(r.step, r.optimizer, r.skipped); }
};

enum class LoopEventKind : std::uint8_t {
  kBackward,      // a pass begins that accumulates gradients
  kUpdate,        // an optimizer's step has returned
  kClear,         // zero_grad; the count is 0 if there was no gradient, and the optimizer if it has not stepped
  kNewOptimizer,  // which has no id until it steps
  kNewIterator,   // over a DataLoader; the count is its number of batches, or 0 if that is unknown
  kBatch,         // a DataLoader has given one
  kEvaluation,    // a model is put in eval mode; the count is of its layers that then work differently
  kReplication,   // DistributedDataParallel has wrapped a model; the count is of the replicas
};

// A call in the training loop that may run no op, with its line.
struct LoopEvent {
  static constexpr auto kType = RecordType::kLoopEvent;
  LoopEventKind kind = LoopEventKind::kBackward;
  std::uint64_t step = 0;
  OpId after_op = 0;
  StackId stack = 0;
  OptimizerId optimizer = 0;
  TextId type = 0;  // the class of the model that is put in eval mode
  std::uint64_t count = 0;
  static auto fields(auto& r) { return std::tie(r.kind, r.step, r.after_op, r.stack, r.optimizer, r.type, r.count); }
};

// What a DataLoader has given.
struct LoadedBatch {
  static constexpr auto kType = RecordType::kLoadedBatch;
  std::uint64_t step = 0;
  TextId dataset = 0;                     // its class
  std::span<const std::int64_t> samples;  // their indices in the dataset; empty if it has none
  std::uint64_t size = 0;
  bool keeps_order = false;  // torch has collated it; another function may sort the samples
  std::span<const ValueId> tensors;
  static auto fields(auto& r) { return std::tie(r.step, r.dataset, r.samples, r.size, r.keeps_order, r.tensors); }
};

struct AxisRange {
  std::uint32_t axis = 0;
  std::uint64_t first = 0;
  std::uint64_t end = 0;
  static auto fields(auto& r) { return std::tie(r.axis, r.first, r.end); }
};

enum class SpotKind : std::uint8_t { kNan, kInf, kOutlier };

// Where along its axes a value has such elements. An axis that is absent has too many ranges.
struct Spots {
  static constexpr auto kType = RecordType::kSpots;
  ValueId value = 0;
  SpotKind kind = SpotKind::kNan;
  std::span<const AxisRange> ranges;
  static auto fields(auto& r) { return std::tie(r.value, r.kind, r.ranges); }
};

// A backward pass ended with an exception.
struct BackwardFailure {
  static constexpr auto kType = RecordType::kBackwardFailure;
  std::uint64_t step = 0;
  OpId after_op = 0;
  NodeId node = 0;  // in which it was raised; 0 if that was before the first
  std::string_view message;
  static auto fields(auto& r) { return std::tie(r.step, r.after_op, r.node, r.message); }
};

enum class StepSignal : std::uint8_t { kOptimizer, kScaler, kBackward, kManual };

// Ops that wind the step up, such as logging its loss, may still follow.
struct StepEnd {
  static constexpr auto kType = RecordType::kStepEnd;
  std::uint64_t step = 0;
  std::uint64_t time_ns = 0;
  StepSignal signal = StepSignal::kOptimizer;
  static auto fields(auto& r) { return std::tie(r.step, r.time_ns, r.signal); }
};

enum class AllocationKind : std::uint8_t {
  kNew,
  kFound,    // was there already when its op came to it
  kCarried,  // is alive; those of one time are a census of all that is
  kAdopted,  // the block that went by the id `replaces` has turned out to be this storage
  kRefused,  // the allocator had no room
};

// A block that no tensor shows, such as a kernel's workspace, has a storage id that no value has.
// The times of allocations and releases rise strictly, except within a census, and so give their order.
struct Allocation {
  static constexpr auto kType = RecordType::kAllocation;
  StorageId storage = 0;
  std::uint64_t step = 0;
  std::uint64_t time_ns = 0;
  std::uint64_t bytes = 0;
  TextId device = 0;
  OpId op = 0;
  AllocationKind kind = AllocationKind::kNew;
  StackId stack = 0;  // these four are the op's, which may be unfinished, filtered out or in a deleted file
  ModuleId module = 0;
  OpTypeId op_type = 0;
  Phase phase = Phase::kForward;
  StorageId replaces = 0;
  static auto fields(auto& r) {
    return std::tie(r.storage, r.step, r.time_ns, r.bytes, r.device, r.op, r.kind, r.stack, r.module, r.op_type,
                    r.phase, r.replaces);
  }
};

struct Release {
  static constexpr auto kType = RecordType::kRelease;
  StorageId storage = 0;
  std::uint64_t step = 0;
  std::uint64_t time_ns = 0;
  static auto fields(auto& r) { return std::tie(r.storage, r.step, r.time_ns); }
};

// The highest value of each stored enum, against which a reader checks what it decodes.
constexpr auto highest(DType) { return DType::kComplex32; }
constexpr auto highest(Access) { return Access::kShapeOnly; }
constexpr auto highest(OpKind) { return OpKind::kHiddenKernel; }
constexpr auto highest(ScalarKind) { return ScalarKind::kText; }
constexpr auto highest(CodeOwner) { return CodeOwner::kFramework; }
constexpr auto highest(Role) { return Role::kOptimizerState; }
constexpr auto highest(Outcome) { return Outcome::kRecorderFailed; }
constexpr auto highest(Origin) { return Origin::kUnverified; }
constexpr auto highest(Phase) { return Phase::kInput; }
constexpr auto highest(ModuleMode) { return ModuleMode::kEvaluation; }
constexpr auto highest(MarkKind) { return MarkKind::kLossScale; }
constexpr auto highest(LoopEventKind) { return LoopEventKind::kReplication; }
constexpr auto highest(StepSignal) { return StepSignal::kManual; }
constexpr auto highest(AllocationKind) { return AllocationKind::kRefused; }
constexpr auto highest(Trouble) { return Trouble::kOtherRank; }
constexpr auto highest(SpotKind) { return SpotKind::kOutlier; }

}  // namespace opscope
