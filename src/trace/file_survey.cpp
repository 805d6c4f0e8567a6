#include "trace/file_survey.h"

#include <algorithm>
#include <memory_resource>
#include <tuple>
#include <utility>

#include "trace/block_reader.h"
#include "trace/record_file.h"

namespace opscope {
namespace {

// The first fields of an Op and of a Value. Their lists would take most of the time.
struct OpHead : Op {
  static auto fields(auto& r) {
    return std::tie(r.id, r.step, r.start_ns, r.duration_ns, r.node, r.created_node, r.type, r.stack, r.module,
                    r.thread, r.phase, r.threw);
  }
};

struct ValueHead : Value {
  static auto fields(auto& r) {
    return std::tie(r.id, r.op, r.storage, r.first_byte, r.layout, r.origin, r.requires_grad);
  }
};

enum class Contents : std::uint8_t { kUnknown, kBorrowed, kFinite, kInf, kNan };

struct SeenValue {
  ValueId id = 0;
  ValueId lender = 0;
  StorageId storage = 0;
  LayoutId layout = 0;
  Contents contents = Contents::kUnknown;
  bool requires_grad = false;
  bool is_from_outside = false;
  bool is_result = false;  // of an op other than a collective, whose results are digested only when they are read
  Phase phase = Phase::kForward;
};

void read_contents(Decoder& fields, SeenValue& value) {
  if (fields.at_end()) return;
  Decoder digest(fields.take(fields.get<std::size_t>()));
  value.lender = fields.at_end() ? 0 : fields.get<ValueId>();
  if (value.lender != 0) value.contents = Contents::kBorrowed;
  if (digest.at_end()) return;
  digest.get<std::uint64_t>();
  const bool has_nan = digest.get<std::uint64_t>() != 0;
  const bool has_inf = digest.get<std::uint64_t>() != 0 || digest.get<std::uint64_t>() != 0;
  value.contents = has_nan ? Contents::kNan : has_inf ? Contents::kInf : Contents::kFinite;
}

class FileSurveyor {
 public:
  FileSurveyor(FileSurvey& survey, const Trace& index, StepRange scope, std::uint64_t stretch_bytes)
      : survey_(survey), stretches_(survey.stretches), index_(index), scope_(scope), stretch_bytes_(stretch_bytes) {}

  void run() {
    step_ = stretches_.empty() ? survey_.file.first_step : stretches_.back().steps.first;
    BlockReader blocks(survey_.file.path, stretches_.empty() ? 0 : stretches_.back().spans.front().begin);
    if (!stretches_.empty()) stretches_.pop_back();
    block_begin_ = blocks.valid_bytes();
    first_stretch_ = stretches_.size();
    begin_stretch();
    while (const auto payload = survey_.is_sealed ? std::nullopt : blocks.next()) {
      block_values_ = values_.size();
      block_end_ = blocks.valid_bytes();
      if (std::exchange(may_cut_step_, false)) begin_stretch();
      for_each_record(*payload, [&](RecordType type, std::string_view bytes) { add(type, bytes); });
      stretches_.back().spans.back().end = block_begin_ = block_end_;
      scratch_.release();
    }
    survey_.is_damaged = !blocks.damage().empty();
    for (std::size_t i = 0; i < values_.size(); ++i) judge(values_[i], stretch_of(i));
    for (const auto& [id, stretch] : ends_) judge_end(id, stretches_[stretch]);
  }

 private:
  void begin_stretch() {
    stretches_.push_back({.spans = {{survey_.file.path, block_begin_, block_begin_}}, .steps = {step_, step_ + 1}});
    first_values_.push_back(block_values_);
  }

  Stretch& stretch_of(std::size_t value) {
    const auto next = std::ranges::upper_bound(first_values_, value);
    return stretches_[first_stretch_ + static_cast<std::size_t>(next - first_values_.begin()) - 1];
  }

  // A step begins with a new block.
  Stretch& enter(std::uint64_t step) {
    if (step > step_) {
      step_ = step;
      builds_graph_ = false;
      if (stretches_.back().bytes() >= stretch_bytes_) begin_stretch();
      stretches_.back().steps.end = step + 1;
    }
    return stretches_.back();
  }

  SeenValue* find(ValueId id) {
    const auto found = std::ranges::lower_bound(values_, id, {}, &SeenValue::id);
    return found != values_.end() && found->id == id ? &*found : nullptr;
  }

  void note_end(ValueId id) { ends_.emplace_back(id, stretches_.size() - 1); }

  void add(RecordType type, std::string_view bytes) {
    Decoder fields(bytes, &scratch_);
    switch (type) {
      case RecordType::kSeal: survey_.is_sealed = true; break;
      case Value::kType: return add_value(fields);
      case LateDigest::kType: return add_late_digest(fields);
      case Op::kType: return add_op(fields.record<OpHead>(), bytes);
      case Mark::kType: return add_mark(fields.record<Mark>());
      case ParameterState::kType: return note_end(fields.record<ParameterState>().parameter);
      case LoopEvent::kType: return add_event(fields.record<LoopEvent>());
      case StepEnd::kType: return add_step_end(fields.record<StepEnd>());
      case ModuleCall::kType: return add_call(fields.record<ModuleCall>());
      case Collective::kType: return add_collective(fields.record<Collective>(), bytes);
      case OptimizerUpdate::kType: return add_update(fields.record<OptimizerUpdate>());
      case GroupSettings::kType: settings_[fields.get<SettingsId>()] = {stretches_.size(), std::string(bytes)}; break;
      case BackwardFailure::kType: stretches_.back().signs |= kHasBackwardFailure; break;
      case DeviceStall::kType: stretches_.back().signs |= kHasStall; break;
      default: break;
    }
  }

  void add_value(Decoder& fields) {
    const auto head = fields.record<ValueHead>();
    if (!values_.empty() && head.id <= values_.back().id) throw MalformedRecord("its records are out of order");
    SeenValue& value = values_.emplace_back(SeenValue{.id = head.id,
                                                      .storage = head.storage,
                                                      .layout = head.layout,
                                                      .requires_grad = head.requires_grad,
                                                      .is_from_outside = head.origin == Origin::kOutside});
    for (auto sources = fields.at_end() ? 0 : fields.get<std::size_t>(); sources > 0; --sources) fields.get<ValueId>();
    read_contents(fields, value);
    if (head.op != 0 && (head.origin == Origin::kComputed || head.origin == Origin::kUnverified))
      results_.push_back(values_.size() - 1);
  }

  void add_late_digest(Decoder& fields) {
    SeenValue of_other_file;
    SeenValue* const known = find(fields.get<ValueId>());
    SeenValue& value = known != nullptr ? *known : of_other_file;
    read_contents(fields, value);
    Stretch* const own = known != nullptr ? &stretch_of(static_cast<std::size_t>(known - values_.data())) : nullptr;
    if (own != nullptr) own->spans.back().digests_end = block_end_;
    // What came from outside is born where it is first read.
    const bool is_born_here = own == nullptr || (value.is_from_outside && own != &stretches_.back());
    if (is_born_here && value.contents >= Contents::kInf) stretches_.back().signs |= kHasNonFinite | kMayHoldDamage;
  }

  void add_op(const Op& op, std::string_view bytes) {
    Stretch& stretch = enter(op.step);
    stretch.ops.add(op.id);
    ++stretch.op_count;
    stretch.ops_in_scope += scope_.contains(op.step) ? 1 : 0;
    stretch.newest_stack = std::max(stretch.newest_stack, op.stack);
    if (op.threw) stretch.signs |= kHasException;
    builds_graph_ |= op.created_node != 0 || op.phase != Phase::kForward;
    // A running job may have added to the index since that was read.
    const bool is_collective = op.type < index_.op_types.size() && index_.kind(op) == OpKind::kCollective;
    for (const std::size_t result : results_) {
      values_[result].phase = op.phase;
      values_[result].is_result = !is_collective;
    }
    results_.clear();
    if (!is_collective) return;
    const Op whole = Decoder(bytes, &scratch_).record<Op>();
    for (const Port& port : whole.inputs) note_end(port.value);
  }

  void add_mark(const Mark& mark) {
    Stretch& stretch = enter(mark.step);
    note_end(mark.value);
    if (mark.kind != MarkKind::kLoss) return;
    stretch.signs |= kHasLoss;
    stretch.steps_with_loss.push_back(mark.step);
  }

  void add_event(const LoopEvent& event) {
    Stretch& stretch = enter(event.step);
    stretch.newest_stack = std::max(stretch.newest_stack, event.stack);
  }

  void add_step_end(const StepEnd& end) {
    enter(end.step).ended_steps.push_back(end.step);
    builds_graph_ = false;
  }

  void add_call(const ModuleCall& call) {
    constexpr std::uint64_t kStretchesInLongStep = 4;
    may_cut_step_ =
        call.is_outermost && !builds_graph_ && stretches_.back().bytes() >= kStretchesInLongStep * stretch_bytes_;
  }

  void add_collective(const Collective& call, std::string_view bytes) {
    enter(call.step);
    auto& latest = survey_.collectives[call.group];
    latest.emplace_back(std::pair(Collective::kType, call.id), bytes);
    if (latest.size() > kLatestCollectives) latest.pop_front();
  }

  void add_update(const OptimizerUpdate& update) {
    for (const SettingsId id : update.groups) {
      const auto stored = settings_.find(id);
      if (stored != settings_.end() && stored->second.first != stretches_.size())
        stretches_.back().settings.try_emplace({GroupSettings::kType, id}, stored->second.second);
    }
  }

  bool lacks_statistics(const SeenValue& value) const {
    if (value.contents != Contents::kUnknown || !value.is_result || value.layout >= index_.layouts.size()) return false;
    const Layout& layout = index_.layouts[value.layout];
    return (is_floating(layout.dtype) || layout.dtype == DType::kOther) &&
           (layout.special != 0 || index_.text(layout.device) != "cpu");
  }

  bool is_number(const SeenValue& value) const {
    return value.layout >= index_.layouts.size() ||
           std::ranges::all_of(index_.layouts[value.layout].shape, [](std::int64_t size) { return size == 1; });
  }

  void judge(const SeenValue& value, Stretch& stretch) const {
    stretch.values.add(value.id);
    if (lacks_statistics(value)) stretch.signs |= kHasUnchecked;
    if (value.phase == Phase::kOptimizer && !stretch.has(kHasUpdate) && index_.labels.contains(value.storage))
      stretch.signs |= kHasUpdate;
    if (value.contents < Contents::kInf) return;
    stretch.signs |= kHasNonFinite;
    if (value.contents == Contents::kNan || value.phase != Phase::kForward || index_.labels.contains(value.storage) ||
        (value.requires_grad && is_number(value)))
      stretch.signs |= kMayHoldDamage;
  }

  // A loss, a gradient, a parameter, or what goes to another rank.
  void judge_end(ValueId id, Stretch& stretch) {
    const SeenValue* value = find(id);
    if (value != nullptr && value->lender != 0) value = find(value->lender);
    if (value == nullptr) return;
    if (value->contents >= Contents::kInf) stretch.signs |= kHasNonFinite | kMayHoldDamage;
    if (lacks_statistics(*value)) stretch.signs |= kHasUncheckedEnd;
  }

  FileSurvey& survey_;
  std::vector<Stretch>& stretches_;
  const Trace& index_;
  StepRange scope_;
  std::uint64_t stretch_bytes_;
  std::pmr::monotonic_buffer_resource scratch_;

  std::vector<SeenValue> values_;
  std::vector<std::size_t> results_;       // of the op that comes next
  std::vector<std::size_t> first_values_;  // of each stretch of this pass
  std::vector<std::pair<ValueId, std::size_t>> ends_;
  std::map<SettingsId, std::pair<std::size_t, std::string>> settings_;  // each with the number of stretches then
  std::size_t first_stretch_ = 0;
  std::size_t block_values_ = 0;
  std::uint64_t block_begin_ = 0;
  std::uint64_t block_end_ = 0;
  std::uint64_t step_ = 0;
  bool builds_graph_ = false;
  bool may_cut_step_ = false;
};

}  // namespace

void survey_file(FileSurvey& survey, const Trace& index, StepRange scope, std::uint64_t stretch_bytes) {
  try {
    if (!survey.is_sealed) FileSurveyor(survey, index, scope, stretch_bytes).run();
  } catch (const Error&) {
    // A running job deletes old files to stay within its size.
    std::error_code ignored;
    const bool is_there = std::filesystem::exists(std::filesystem::symlink_status(survey.file.path, ignored));
    survey = {.file = survey.file, .is_sealed = true, .is_damaged = is_there};
  }
}

}  // namespace opscope
