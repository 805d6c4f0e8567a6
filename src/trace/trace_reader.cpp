#include "trace/trace_reader.h"

#include <fmt/core.h>

#include <algorithm>

#include "trace/block_reader.h"
#include "trace/decoder.h"
#include "trace/digest_codec.h"
#include "trace/retention.h"

namespace opscope {
namespace {

void require(bool condition, const char* problem) {
  if (!condition) throw MalformedRecord(problem);
}

struct OpenFile {
  BlockReader blocks;
  bool is_index = false;
  bool sealed = false;
  std::string malformed{};
};

class TraceReader {
 public:
  explicit TraceReader(const ProcessFolder& folder) : index_{BlockReader(index_path(folder.path)), true} {
    trace_.folder = folder.path;
    trace_.rank = folder.rank;
  }

  Trace read(StepRange steps) && {
    read_blocks(index_);
    // An ending that appears while the steps are being read says nothing about how far they were read.
    const bool had_ended = trace_.ending && trace_.ending->outcome != Outcome::kRecorderFailed;
    const auto files = list_step_files(trace_.folder);
    if (steps.is_everything()) reserve_for(files);
    for (std::size_t i = 0; i < files.size(); ++i) {
      const bool is_last = i + 1 == files.size();
      const bool is_too_early = !is_last && files[i + 1].first_step + (files[i + 1].part == 0 ? 0 : 1) <= steps.first;
      if (is_too_early || files[i].first_step >= steps.end) continue;
      OpenFile file{BlockReader(files[i].path)};
      read_blocks(file);
      report_damage(file, had_ended || !is_last);
    }
    report_damage(index_, false);
    return std::move(trace_);
  }

 private:
  // Pages that stay unused cost nothing, while growing would hold a list twice.
  void reserve_for(std::span<const StepFile> files) {
    constexpr std::uint64_t kFewBytesPerRecord = 120;
    std::uint64_t bytes = 0;
    std::error_code error;
    for (const StepFile& file : files) {
      if (const auto size = std::filesystem::file_size(file.path, error); !error) bytes += size;
    }
    trace_.ops.reserve(std::min(bytes, kDefaultMaxBytes) / kFewBytesPerRecord);
    trace_.values.reserve(trace_.ops.capacity());
  }

  void read_blocks(OpenFile& file) {
    try {
      while (file.malformed.empty() && !file.sealed) {
        const auto payload = file.blocks.next();
        if (!payload) return;
        for (Decoder block(*payload); !block.at_end();) {
          const auto type = static_cast<RecordType>(block.fixed<std::uint8_t>());
          Decoder fields(block.take(block.get<std::size_t>()), trace_.arena.get());
          if (type == RecordType::kSeal) {
            file.sealed = true;
          } else if (file.is_index) {
            add_any_of<Property, Text, Frame, Stack, Module, OpType, Layout, Label, Notice, Ending>(type, fields);
          } else {
            add_any_of<Value, Op, LateDigest, Node, Mark, BackwardFailure, StepEnd, Allocation, Release, Collective,
                       ParameterState>(type, fields);
          }
        }
      }
    } catch (const MalformedRecord& error) {
      file.malformed = error.what();
    }
  }

  void report_damage(const OpenFile& file, bool should_be_sealed) {
    std::string reason = file.malformed;
    if (reason.empty() && !file.sealed) reason = file.blocks.damage();
    if (reason.empty() && !file.sealed && should_be_sealed) reason = "its end is missing";
    if (reason.empty()) return;
    trace_.warnings.push_back(fmt::format("{} was read only up to byte {}: {}", file.blocks.path().string(),
                                          file.blocks.block_offset(), reason));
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

  static void require_decodable(const DigestRef& digest) {
    if (!digest.encoded.empty()) decode_digest(digest.encoded);
  }

  void add(const Property& property) { trace_.properties[property.key] = property.value; }
  void add(const Text& text) { define(trace_.texts, text); }
  void add(const Notice& notice) { trace_.warnings.emplace_back(notice.message); }
  void add(const Ending& ending) { trace_.ending = ending; }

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
  }

  void add(const Layout& layout) {
    require_texts({layout.device, layout.special});
    define(trace_.layouts, layout);
  }

  void add(const Label& label) {
    require_texts({label.name, label.placement});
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
    }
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

  void add(const ParameterState& state) { trace_.parameter_states.push_back(state); }
  void add(const Mark& mark) { trace_.marks.push_back(mark); }
  void add(const BackwardFailure& failure) { trace_.backward_failures.push_back(failure); }
  void add(const StepEnd& end) { trace_.step_ends.push_back(end); }
  void add(const Release& release) { trace_.releases.push_back(release); }

  Trace trace_;
  OpenFile index_;
};

}  // namespace

Trace read_trace(const ProcessFolder& folder, StepRange steps) { return TraceReader(folder).read(steps); }

}  // namespace opscope
