#include "trace/trace_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <numeric>
#include <utility>

#include "trace/block_reader.h"
#include "trace/decoder.h"
#include "trace/digest_codec.h"
#include "trace/missing_ops.h"
#include "trace/model_outputs.h"
#include "trace/older_traces.h"
#include "trace/record_file.h"
#include "trace/retention.h"
#include "trace/summary_file.h"
#include "trace/trace_secrets.h"
#include "trace/unverified_writes.h"
#include "trace/vitals_file.h"

namespace opscope {
namespace {

void require(bool condition, const char* problem) {
  if (!condition) throw MalformedRecord(problem);
}

struct OpenFile {
  OpenFile(const std::filesystem::path& path, bool index, std::uint64_t offset = 0)
      : blocks(path, offset), is_index(index) {}

  BlockReader blocks;
  bool is_index;
  bool sealed = false;
  std::string malformed;
};

class TraceReader {
 public:
  TraceReader(const ProcessFolder& folder, ReadScope scope) : scope_(scope), index_(index_path(folder.path), true) {
    trace_.folder = folder.path;
    trace_.rank = folder.rank;
  }

  Trace read() && {
    read_blocks(index_);
    const std::optional<Ending> ending = trace_.ending;
    const bool is_whole = scope_.steps.is_everything() || scope_.is_window;
    const auto ended_step = is_whole && !ending ? last_summarized_step(trace_.folder) : std::nullopt;
    const bool files_are_sound = read_step_files(is_complete(ending));
    finish_index(ending);
    if (is_whole && files_are_sound) {
      if (auto warning = missing_ops_warning(trace_, scope_, ended_step); !warning.empty())
        trace_.warnings.push_back(std::move(warning));
    }
    return finish();
  }

  Trace read(const SpanChoice& choice) && {
    read_blocks(index_);
    const std::optional<Ending> ending = choice.had_ending ? trace_.ending : std::nullopt;
    trace_.excerpt.assign(choice.steps.begin(), choice.steps.end());
    std::uint64_t bytes = 0;
    for (const FileSpan& span : choice.spans) bytes += span.end - span.begin;
    reserve_for(bytes);
    for (const FileSpan& span : choice.spans) read_span(span);
    add_loose(choice.fetch_more(trace_));
    finish_index(ending);
    return finish();
  }

 private:
  static bool is_complete(const std::optional<Ending>& ending) {
    return ending && ending->outcome != Outcome::kRecorderFailed;
  }

  void finish_index(const std::optional<Ending>& ending) {
    index_must_be_sealed_ = !index_.sealed && vitals_are_sealed(trace_.folder);
    // A running job may have ended, or begun to drop steps.
    read_blocks(index_);
    // An ending that has appeared while the steps were being read says nothing about how far they were read.
    trace_.ending = ending;
    if (!is_complete(ending)) trace_.properties.erase("last_op");
    if (!has_filters_) derive_facts_of_older_trace(trace_);
  }

  Trace finish() {
    settle_unverified_writes(trace_);
    trace_.model_outputs = find_model_outputs(trace_);
    report_damage(index_, index_must_be_sealed_);
    mask_secrets_in(trace_);
    return std::move(trace_);
  }

  // Returns whether each of them could be read to its end.
  bool read_step_files(bool had_ended) {
    const auto files = list_step_files(trace_.folder);
    if (scope_.steps.is_everything() || scope_.is_window) reserve_for(size_on_disk(files));
    bool is_sound = true;
    for (const StepFile& step_file : files_of_steps(files, scope_.steps)) {
      if (auto file = open_unless_dropped(step_file.path)) {
        read_blocks(*file);
        is_sound &= !report_damage(*file, had_ended || &step_file != &files.back());
      } else {
        is_sound = false;
      }
    }
    return is_sound;
  }

  void read_span(const FileSpan& span) {
    auto file = open_unless_dropped(span.path, span.begin);
    if (!file) return;
    read_blocks(*file, span.end);
    takes_only_digests_ = true;
    read_blocks(*file, span.digests_end);
    takes_only_digests_ = false;
    report_damage(*file, false);
  }

  // They are checked like the others, and so are first read into empty lists.
  void add_loose(const LooseRecords& records) {
    const auto merge = [&]<class Record>(std::vector<Record>& list) {
      std::vector<Record> known = std::exchange(list, {});
      for (auto one = records.lower_bound({Record::kType, 0}); one != records.end(); ++one) {
        if (one->first.first != Record::kType) break;
        if (!std::ranges::binary_search(known, one->first.second, {}, &Record::id))
          add(Decoder(one->second, trace_.arena.get()).record<Record>());
      }
      const auto added = known.insert(known.end(), list.begin(), list.end());
      std::ranges::inplace_merge(known, added, {}, &Record::id);
      list = std::move(known);
    };
    merge(trace_.values);
    merge(trace_.ops);
    merge(trace_.nodes);
    merge(trace_.collectives);
    merge(trace_.group_settings);
    for (const auto& [key, fields] : records) {
      if (key.first == LateDigest::kType) add(Decoder(fields, trace_.arena.get()).record<LateDigest>());
    }
    for (const LateDigest& late : std::exchange(unclaimed_digests_, {})) add(late);
  }

  // A running job deletes old files to stay within its size.
  static std::optional<OpenFile> open_unless_dropped(const std::filesystem::path& path, std::uint64_t offset = 0) {
    try {
      return std::optional<OpenFile>(std::in_place, path, false, offset);
    } catch (const Error&) {
      if (std::error_code ignored; std::filesystem::exists(std::filesystem::symlink_status(path, ignored))) throw;
      return std::nullopt;
    }
  }

  // Pages that stay unused cost nothing, while growing would hold a list twice.
  void reserve_for(std::uint64_t bytes) {
    constexpr std::uint64_t kFewBytesPerRecord = 120;
    trace_.ops.reserve(std::min(bytes, kDefaultMaxBytes) / kFewBytesPerRecord);
    trace_.values.reserve(trace_.ops.capacity());
  }

  void read_blocks(OpenFile& file, std::uint64_t end = std::numeric_limits<std::uint64_t>::max()) {
    try {
      while (file.malformed.empty() && !file.sealed && file.blocks.valid_bytes() < end) {
        const auto payload = file.blocks.next();
        if (!payload) return;
        for_each_record(*payload, [&](RecordType type, std::string_view bytes) { add_record(file, type, bytes); });
      }
    } catch (const MalformedRecord& error) {
      file.malformed = error.what();
    }
  }

  void add_record(OpenFile& file, RecordType type, std::string_view bytes) {
    Decoder fields(bytes, trace_.arena.get());
    if (type == RecordType::kSeal) {
      file.sealed = true;
    } else if (file.is_index) {
      add_any_of<Property, Text, Frame, Stack, Module, OpType, Layout, Label, Notice, Ending, Filters, Optimizer>(
          type, fields);
      add_any_of<BadStep, Returned>(type, fields);
    } else if (takes_only_digests_) {
      if (type == LateDigest::kType && trace_.find_value(Decoder(bytes).get<ValueId>()) != nullptr)
        add(fields.record<LateDigest>());
    } else if (type == Allocation::kType || type == Release::kType) {
      if (scope_.with_memory) add_any_of<Allocation, Release>(type, fields);
    } else if (!scope_.with_ops) {
      return;
    } else if (type == Rows::kType) {
      if (scope_.with_rows) add(Decoder(bytes, &scratch_).record<Rows>());
      scratch_.release();
    } else if (type == Node::kType && !scope_.with_edges) {
      Node node = Decoder(bytes, &scratch_).record<Node>();
      node.edges = {};
      scratch_.release();
      add(node);
    } else {
      add_any_of<Value, Op, LateDigest, Node, Mark, BackwardFailure, StepEnd, Collective, ParameterState>(type, fields);
      add_any_of<ModuleCall, GroupSettings, OptimizerUpdate, ScalerDecision, DeviceStall, LoopEvent>(type, fields);
      add_any_of<LoadedBatch, Spots>(type, fields);
    }
  }

  // Returns whether there is any.
  bool report_damage(const OpenFile& file, bool should_be_sealed) {
    std::string reason = file.malformed;
    if (reason.empty() && !file.sealed) reason = file.blocks.damage();
    if (reason.empty() && !file.sealed && should_be_sealed) reason = "its end is missing";
    if (!reason.empty()) trace_.warnings.push_back(file.blocks.warning(reason));
    return !reason.empty();
  }

  // A type that is none of these comes from a later version, and is passed over.
  template <class... Records>
  void add_any_of(RecordType type, Decoder& fields) {
    (void)((type == Records::kType && (add(fields.record<Records>()), true)) || ...);
  }

  template <class Record>
  static void define(std::vector<Record>& table, const Record& record) {
    require(record.id == table.size(), "the index is out of order");
    table.push_back(record);
  }

  template <class Record>
  static void append(std::vector<Record>& records, const Record& record) {
    require(record.id > (records.empty() ? 0 : records.back().id), "its records are out of order");
    records.push_back(record);
  }

  template <class Record>
  static void require_defined(const std::vector<Record>& table, std::uint64_t id) {
    require(id < table.size(), "it refers to something that the index lacks");
  }

  // A running job may have added to the index since that was read.
  template <class Record>
  void require_in_index(const std::vector<Record>& table, std::uint64_t id) {
    if (id >= table.size()) read_blocks(index_);
    require_defined(table, id);
  }

  void require_texts(std::initializer_list<TextId> ids) const { require_defined(trace_.texts, std::max(ids)); }

  static std::uint64_t highest_text(std::span<const OptimizerSetting> settings) {
    std::uint64_t id = 0;
    for (const OptimizerSetting& setting : settings) {
      id = std::max<std::uint64_t>(id, setting.name);
      if (setting.kind == ScalarKind::kText) id = std::max(id, static_cast<std::uint64_t>(setting.bits));
    }
    return id;
  }

  static void require_decodable(const DigestRef& digest) {
    if (!digest.encoded.empty()) decode_digest(digest.encoded);
  }

  void add(const Property& property) { trace_.properties[property.key] = property.value; }
  void add(const Text& text) { define(trace_.texts, text); }
  void add(const Notice& notice) { trace_.warnings.emplace_back(notice.message); }

  void add(const Ending& ending) {
    require_defined(trace_.stacks, ending.stack);
    trace_.ending = ending;
  }

  void add(const Filters& filters) {
    for (const auto patterns : {filters.ops, filters.skipped_ops, filters.modules, filters.skipped_modules}) {
      for (const TextId pattern : patterns) require_texts({pattern});
    }
    trace_.selection = filters;
    has_filters_ = true;
  }

  void add(const Optimizer& optimizer) {
    require_texts({optimizer.type, optimizer.torch_type});
    require_defined(trace_.texts, highest_text(optimizer.defaults));
    define(trace_.optimizers, optimizer);
  }

  void add(const Frame& frame) {
    require_texts({frame.file, frame.function, frame.source});
    require_defined(trace_.frames, frame.no_grad);
    define(trace_.frames, frame);
  }

  void add(const Stack& stack) {
    require_defined(trace_.stacks, stack.caller);
    require_defined(trace_.frames, stack.frame);
    define(trace_.stacks, stack);
  }

  void add(const Module& module) {
    require_texts({module.path, module.type, module.root_type});
    define(trace_.modules, module);
  }

  void add(const OpType& type) {
    require_texts({type.name});
    for (const TextId slot : type.slots) require_texts({slot});
    define(trace_.op_types, type);
    const std::string_view name = trace_.text(type.name);
    trace_.op_meanings.push_back(is_kernel(type.kind) ? meaning_of_kernel(name) : meaning_of(name));
    // A library's op is not ATen's of the same name.
    if (type.kind == OpKind::kContainer) trace_.op_meanings.back().name = listed_op_name(name);
  }

  void add(const Layout& layout) {
    require_texts({layout.device, layout.special});
    define(trace_.layouts, layout);
  }

  void add(const Label& label) {
    require_texts({label.name, label.placement, label.key, label.owner});
    trace_.labels[label.storage].push_back(label);
  }

  void add(const Value& value) {
    require_in_index(trace_.layouts, value.layout);
    for (const ValueId source : value.sources) require(source < value.id, "a value is its own source");
    require_decodable(value.digest);
    append(trace_.values, value);
  }

  void add(const LateDigest& late) {
    require_decodable(late.digest);
    if (const Value* value = trace_.find_value(late.value)) {
      trace_.values[static_cast<std::size_t>(value - trace_.values.data())].digest = late.digest;
    } else if (!trace_.excerpt.empty()) {
      unclaimed_digests_.push_back(late);
    }
  }

  // In double, since a damaged shape may overflow.
  static double rows_in(const Layout& layout) {
    if (layout.shape.empty()) return 0;
    return std::accumulate(layout.shape.begin(), layout.shape.end() - 1, 1.0,
                           [](double rows, std::int64_t size) { return rows * static_cast<double>(size); });
  }

  // They are copied for their alignment.
  void add(const Rows& rows) {
    require(rows.sketches.size() % sizeof(RowSketch) == 0, "a row's sketch is cut short");
    const Value* const value = trace_.find_value(rows.value);
    const std::size_t count = rows.sketches.size() / sizeof(RowSketch);
    if (value == nullptr || count == 0) return;
    require(static_cast<double>(count) <= rows_in(trace_.layouts[value->layout]),
            "a value has more sketches than rows");
    // Those of two streams can arrive in either order.
    std::span<const RowSketch>& known = trace_.rows[rows.value];
    if (known.size() > count) return;
    void* const memory = trace_.arena->allocate(rows.sketches.size(), alignof(RowSketch));
    std::memcpy(memory, rows.sketches.data(), rows.sketches.size());
    known = {static_cast<const RowSketch*>(memory), count};
  }

  void add(const Op& op) {
    require_in_index(trace_.op_types, op.type);
    require_in_index(trace_.stacks, op.stack);
    require_in_index(trace_.modules, op.module);
    for (const Scalar& scalar : op.scalars) {
      if (scalar.kind == ScalarKind::kText) require_in_index(trace_.texts, static_cast<std::uint64_t>(scalar.bits));
    }
    append(trace_.ops, op);
  }

  void add(const Node& node) {
    require_in_index(trace_.texts, node.name);
    require_in_index(trace_.stacks, node.forward_stack);
    require_in_index(trace_.modules, node.module);
    append(trace_.nodes, node);
  }

  void add(const Allocation& allocation) {
    require_in_index(trace_.texts, allocation.device);
    require_in_index(trace_.stacks, allocation.stack);
    require_in_index(trace_.modules, allocation.module);
    require_in_index(trace_.op_types, allocation.op_type);
    trace_.allocations.push_back(allocation);
  }

  void add(const Collective& call) {
    require_in_index(trace_.op_types, call.type);
    require_in_index(trace_.stacks, call.stack);
    require_in_index(trace_.modules, call.module);
    require_in_index(trace_.texts, call.group);
    append(trace_.collectives, call);
  }

  void add(const ModuleCall& call) {
    require_in_index(trace_.modules, call.module);
    trace_.module_calls.push_back(call);
  }

  void add(const GroupSettings& group) {
    require_in_index(trace_.texts, highest_text(group.settings));
    append(trace_.group_settings, group);
  }

  void add(const OptimizerUpdate& update) {
    require_in_index(trace_.optimizers, update.optimizer);
    trace_.updates.push_back(update);
  }

  void add(const ScalerDecision& decision) {
    require_in_index(trace_.optimizers, decision.optimizer);
    trace_.scaler_decisions.push_back(decision);
  }

  void add(const ParameterState& state) {
    require_in_index(trace_.optimizers, state.optimizer);
    trace_.parameter_states.push_back(state);
  }

  void add(const LoopEvent& event) {
    require_in_index(trace_.stacks, event.stack);
    require_in_index(trace_.optimizers, event.optimizer);
    require_in_index(trace_.texts, event.type);
    trace_.loop_events.push_back(event);
  }

  void add(const LoadedBatch& batch) {
    require_in_index(trace_.texts, batch.dataset);
    require(batch.samples.empty() || batch.samples.size() == batch.size, "a batch has other samples than rows");
    trace_.batches.push_back(batch);
  }

  void add(const Returned& value) {
    decode_digest(value.digest);
    trace_.returned.push_back(value);
  }

  void add(const BadStep& bad) { trace_.bad_steps.push_back(bad); }
  void add(const Spots& spots) { trace_.spots.push_back(spots); }
  void add(const DeviceStall& stall) { trace_.stall = stall.is_stalled ? std::optional(stall) : std::nullopt; }
  void add(const Mark& mark) { trace_.marks.push_back(mark); }
  void add(const BackwardFailure& failure) { trace_.backward_failures.push_back(failure); }
  void add(const StepEnd& end) { trace_.step_ends.push_back(end); }
  void add(const Release& release) { trace_.releases.push_back(release); }

  ReadScope scope_;
  Trace trace_;
  OpenFile index_;
  std::pmr::monotonic_buffer_resource scratch_;
  std::vector<LateDigest> unclaimed_digests_;  // their values may yet be fetched
  bool takes_only_digests_ = false;
  bool index_must_be_sealed_ = false;
  bool has_filters_ = false;  // which came with the other facts that older recordings lack
};

}  // namespace

Trace read_trace(const ProcessFolder& folder, ReadScope scope) { return TraceReader(folder, scope).read(); }

Trace read_spans(const ProcessFolder& folder, ReadScope scope, const SpanChoice& choice) {
  return TraceReader(folder, scope).read(choice);
}

}  // namespace opscope
