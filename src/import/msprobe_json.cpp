#include "import/msprobe_json.h"

#include <fmt/core.h>

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/hashing.h"
#include "base/numbers.h"
#include "import/msprobe_order.h"
#include "trace/dump_order.h"

namespace opscope {
namespace fs = std::filesystem;
namespace {

// Its objects are sorted, so the order of the keys within an entry counts for nothing.
using Json = nlohmann::json;

// Calls take(key, value) for each member of the top object, or of its member `section`, and then forgets it.
// That keeps their order, and a dump of any size takes little memory. Returns `section` and the keys beside it.
std::vector<std::string> read_members(const fs::path& file, std::string_view section,
                                      const std::function<void(const std::string&, const Json&)>& take) {
  constexpr int kDeepest = 64;
  const int member_depth = section.empty() ? 1 : 2;
  bool in_section = section.empty();
  std::vector<std::string> sections;
  std::string key;
  const auto on_event = [&](int depth, Json::parse_event_t event, Json& parsed) {
    using Event = Json::parse_event_t;
    if (depth > kDeepest) throw Error(fmt::format("{} is nested more than {} deep", file.string(), kDeepest));
    if (event == Event::key && depth < member_depth)
      in_section = sections.emplace_back(parsed.get<std::string>()) == section;
    if (!in_section || depth != member_depth || event == Event::object_start || event == Event::array_start)
      return true;
    if (event == Event::key) {
      key = parsed.get<std::string>();
      return true;
    }
    take(key, parsed);
    return false;
  };
  try {
    std::ignore = Json::parse(quote_nonfinite(read_text_file(file)), on_event);
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    throw Error(fmt::format("{} is damaged{}: {}", file.string(), key.empty() ? "" : " at or after " + key,
                            reason.substr(reason.find(' ') + 1, 200)));
  }
  return sections;
}

std::optional<double> as_number(const Json& value) {
  if (value.is_number()) return value.get<double>();
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  if (!value.is_string()) return std::nullopt;
  return parse_number<double>(value.get_ref<const std::string&>());
}

std::optional<double> number_of(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found == object.end() ? std::nullopt : as_number(*found);
}

// Below 0 if it is none. A tool that the file has passed through may have made 8.0 or "8" of 8.
std::int64_t as_length(const Json& value) {
  const double length = as_number(value).value_or(-1);
  return length >= 0 && length < 0x1p53 && length == std::floor(length) ? static_cast<std::int64_t>(length) : -1;
}

// There are no counts: an extreme that is NaN or Inf proves one such element.
std::optional<Digest> digest_of(const Json& tensor, std::uint64_t count) {
  const auto max = number_of(tensor, "Max");
  const auto min = number_of(tensor, "Min");
  if (count == 0) return Digest{};
  if (!max || !min) return std::nullopt;
  const double norm = number_of(tensor, "Norm").value_or(kNotDumped);
  const auto is = [&](double infinity) { return *max == infinity || *min == infinity ? 1U : 0U; };
  Digest digest{.count = count,
                .nan = std::isnan(*max) || std::isnan(*min) ? 1U : 0U,
                .pos_inf = is(HUGE_VAL),
                .neg_inf = is(-HUGE_VAL),
                .min = number_of(tensor, "Min_except_inf_nan").value_or(*min),
                .max = number_of(tensor, "Max_except_inf_nan").value_or(*max),
                .mean = number_of(tensor, "Mean").value_or(kNotDumped),
                .rms = std::isfinite(norm) ? norm / std::sqrt(static_cast<double>(count)) : kNotDumped};
  return digest.nonfinite() <= count ? std::optional(digest) : std::nullopt;
}

// Gathers one entry's tensors and scalars.
class Call {
 public:
  Call(MsprobeEntry& entry, TraceBuilder& builder) : entry_(entry), builder_(builder) {}

  void add_section(const std::string& section, const Json& json, bool is_output) {
    if (section == "input_kwargs" || section == "parameters") {
      for (const auto& [name, value] : json.items()) add(name, value, false, section == "parameters" ? name : "");
    } else if (json.is_array() || json.is_object()) {
      const bool is_standard = section == "output" || section.starts_with("input");
      add(section == "input_args" ? "args" : section, json, is_output, is_standard ? "" : section);
    }
  }

 private:
  std::uint16_t new_slot(const std::string& name) {
    entry_.slots.push_back(builder_.text(name));
    return static_cast<std::uint16_t>(entry_.slots.size() - 1);
  }

  void add(const std::string& slot, const Json& json, bool is_output, const std::string& name) {
    if (entry_.slots.size() > std::numeric_limits<std::uint16_t>::max()) return;
    if (json.is_array()) {
      for (std::size_t i = 0; i < json.size(); ++i) add(fmt::format("{}[{}]", slot, i), json[i], is_output, name);
    } else if (json.contains("shape") && json.contains("dtype")) {
      add_tensor(slot, json, is_output, name);
    } else if (json.contains("type") && json.contains("value")) {
      if (!is_output) add_scalar(slot, json["value"]);
    } else if (json.is_object()) {
      for (const auto& [key, value] : json.items()) add(fmt::format("{}.{}", slot, key), value, is_output, name);
    }
  }

  void add_tensor(const std::string& slot, const Json& json, bool is_output, const std::string& name) {
    std::vector<std::int64_t> shape;
    std::int64_t count = 1;
    for (const Json& length : json["shape"].get<Json::array_t>()) {
      const std::int64_t size = shape.emplace_back(as_length(length));
      if (size < 0 || __builtin_mul_overflow(count, size, &count)) {
        throw Error(fmt::format("{} has a tensor of the impossible shape {}", builder_.trace().folder.string(),
                                json["shape"].dump()));
      }
    }
    entry_.tensors.push_back({new_slot(slot), is_output, name, parse_msprobe_dtype(json["dtype"].get<std::string>()),
                              std::move(shape), digest_of(json, static_cast<std::uint64_t>(count))});
  }

  void add_scalar(const std::string& slot, const Json& value) {
    Scalar scalar{.slot = new_slot(slot)};
    if (value.is_number_integer()) {
      scalar.bits = value.get<std::int64_t>();
    } else if (value.is_number()) {
      scalar.kind = ScalarKind::kReal;
      scalar.bits = std::bit_cast<std::int64_t>(value.get<double>());
    } else if (value.is_boolean()) {
      scalar.kind = ScalarKind::kBool;
      scalar.bits = value.get<bool>() ? 1 : 0;
    } else {
      scalar.kind = ScalarKind::kText;
      scalar.bits = builder_.text(value.is_string() ? value.get<std::string>() : value.dump());
    }
    entry_.scalars.push_back(scalar);
  }

  MsprobeEntry& entry_;
  TraceBuilder& builder_;
};

struct Places {
  std::unordered_map<std::string, StackId> stacks;
  std::unordered_map<std::string, std::string> parents;
};

Places read_places(const fs::path& folder, TraceBuilder& builder) {
  Places places;
  const auto read_if_there = [&](const char* name, const auto& take) {
    std::error_code ignored;
    try {
      if (fs::exists(folder / name, ignored)) read_members(folder / name, "", take);
    } catch (const Error& error) {
      builder.trace().warnings.emplace_back(error.what());
    }
  };
  read_if_there("stack.json", [&](const std::string& key, const Json& value) {
    if (!value.is_array()) return;
    // Newer versions group the entries that share a stack.
    const bool is_grouped = value.size() == 2 && value[0].is_array();
    const Json& frames = is_grouped ? value[1] : value;
    StackId stack = 0;
    for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
      stack = builder.stack(stack, parse_msprobe_frame(frame->get<std::string>(), builder));
    }
    if (!is_grouped) places.stacks[key] = stack;
    for (std::size_t i = 0; is_grouped && i < value[0].size(); ++i)
      places.stacks[value[0][i].get<std::string>()] = stack;
  });
  read_if_there("construct.json", [&](const std::string& key, const Json& value) {
    const Json& parent = value.is_array() && !value.empty() ? value[0] : value;
    if (parent.is_string()) places.parents[key] = parent.get<std::string>();
  });
  return places;
}

MsprobeEntry entry_of(const std::string& name, const Json& json, Places& places, TraceBuilder& builder) {
  MsprobeEntry entry{name, parse_msprobe_key(name)};
  const MsprobeKey& key = entry.key;
  entry.parent = places.parents[places.parents.contains(name) ? name : key.forward_key];
  entry.op = {.stack = places.stacks[places.stacks.contains(name) ? name : key.forward_key],
              .phase = key.is_backward ? Phase::kBackward : Phase::kForward};
  if (entry.parent == "optimizer" || entry.parent == "clip_grad") entry.op.phase = Phase::kOptimizer;
  if (const MsprobeKey owner = key.module_type.empty() ? parse_msprobe_key(entry.parent) : key;
      !owner.module_type.empty()) {
    entry.op.module = builder.module(owner.module, owner.module_type);
  }
  Call call(entry, builder);
  for (const auto& [section, part] : json.items()) {
    call.add_section(section, part, section == "output" || key.op.ends_with("_parameters_grad"));
  }
  return entry;
}

void add_entry(const MsprobeEntry& entry, std::uint64_t step, TraceBuilder& builder) {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  for (const MsprobeTensor& tensor : entry.tensors) {
    const std::uint64_t identity =
        tensor.is_output ? mix_hash(mix_hash(hash_text(entry.name), step), outputs.size()) : 0;
    const ValueId value =
        builder.add_value({tensor.name, tensor.dtype, "", tensor.shape, tensor.digest, identity}, tensor.is_output);
    (tensor.is_output ? outputs : inputs).push_back({.value = value, .slot = tensor.slot});
  }
  Op op = entry.op;
  op.step = step;
  op.type = builder.op_type(entry.key.op, entry.slots, !entry.key.module_type.empty());
  op.inputs = inputs;
  op.outputs = outputs;
  op.scalars = entry.scalars;
  builder.add_op(op);
}

}  // namespace

void read_msprobe_step(const fs::path& dump_file, std::uint64_t step, TraceBuilder& builder) {
  Places places = read_places(dump_file.parent_path(), builder);
  std::vector<MsprobeEntry> entries;
  const auto add_entries = [&](bool has_moved_keys) {
    if (!restore_order(entries, has_moved_keys)) builder.trace().properties[kLostOrder] = "";
    for (const MsprobeEntry& entry : entries) add_entry(entry, step, builder);
  };
  std::vector<std::string> sections;
  try {
    sections = read_members(dump_file, "data", [&](const std::string& name, const Json& json) {
      if (!json.is_object()) throw Error(fmt::format("{}: the entry {} is not an object", dump_file.string(), name));
      entries.push_back(entry_of(name, json, places, builder));
    });
  } catch (const Error&) {
    add_entries(false);
    throw;
  }
  // msprobe writes the task first.
  add_entries(std::ranges::count(sections, "task") != 0 && sections.front() != "task");
}

}  // namespace opscope
