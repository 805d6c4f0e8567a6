#include "report/reproducer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "report/op_text.h"
#include "report/text.h"

namespace opscope {
namespace {

constexpr std::string_view kScript = R"py(# {title}
# Recorded with torch {version}. Keep this script beside its .safetensors file.
import json
from pathlib import Path

import torch

stored = bytearray(Path(__file__).with_suffix(".safetensors").read_bytes())
start = 8 + int.from_bytes(stored[:8], "little")
header = json.loads(stored[8:start])
gpu = torch.accelerator.current_accelerator(check_available=True) or "cpu"


def tensor(key, dtype, shape, device="cpu", strides=None):
    data = stored[start:][slice(*header[key]["data_offsets"])] if key else b""
    values = torch.frombuffer(data, dtype=dtype).view(shape) if data else torch.zeros(shape, dtype=dtype)
    return torch.empty_strided(shape, strides or values.stride(), dtype=dtype, device=device).copy_(values)


def widened(value):
    if isinstance(value, list):
        return [widened(item) for item in value]
    if isinstance(value, torch.dtype):
        return torch.float64 if value.is_floating_point else value
    return value.double() if isinstance(value, torch.Tensor) and value.is_floating_point() else value


def run(label, convert=lambda value: value):
    op = {op}
    arguments = {{
{arguments}    }}
    for missing in (one for one in op._schema.arguments if not one.has_default_value()):
        arguments.setdefault(missing.name, [] if isinstance(missing.type, torch.ListType) else None)
    arguments = {{name: convert(value) for name, value in arguments.items()}}
    try:
        result = op(**arguments)
    except (RuntimeError, TypeError) as error:
        print(f"{{label}}: {{op}} cannot be run: {{str(error).splitlines()[0]}}")
        return 2
    written = [arguments.get(one.name) for one in op._schema.arguments if one.is_write]
    results = [one for one in torch.utils._pytree.tree_leaves(written or result) if isinstance(one, torch.Tensor)]
    nan, inf = (sum(int(test(one).sum()) for one in results) for test in (torch.isnan, torch.isinf))
    print(f"{{label}}: {{op}}", f"gives {{nan}} NaN and {{inf}} Inf" if nan + inf else "is finite")
    return int(nan + inf > 0)


status = run("As recorded")
run("In float64", widened)
raise SystemExit(status)
)py";

// JSON's strings are Python's too.
std::string literal(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

bool is_identifier(std::string_view text) {
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text.front())) == 0 &&
         std::ranges::all_of(text, [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; });
}

std::string attribute(const std::string& object, std::string_view name) {
  return is_identifier(name) && name != "from" ? fmt::format("{}.{}", object, name)
                                               : fmt::format("getattr({}, {})", object, literal(name));
}

std::string op_expression(std::string_view qualified) {
  const std::size_t colons = qualified.find("::");
  const std::string_view name = qualified.substr(colons + 2);
  const std::size_t dot = name.find('.');
  return attribute(attribute(attribute("torch.ops", qualified.substr(0, colons)), name.substr(0, dot)),
                   dot == std::string_view::npos ? "default" : name.substr(dot + 1));
}

std::string device_expression(std::string_view device) { return device == "cpu" ? "\"cpu\"" : "gpu"; }

std::string tensor_expression(const TensorArgument& tensor) {
  return fmt::format("tensor({}, torch.{}, [{}]{}{})", tensor.key.empty() ? "None" : literal(tensor.key),
                     traits(tensor.dtype).name, fmt::join(tensor.shape, ", "), tensor.device == "cpu" ? "" : ", gpu",
                     tensor.strides.empty() ? "" : fmt::format(", strides=[{}]", fmt::join(tensor.strides, ", ")));
}

std::string scalar_expression(std::string_view slot, const ScalarSummary::Item& item) {
  if (const auto* flag = std::get_if<bool>(&item)) return *flag ? "True" : "False";
  if (const auto* whole = std::get_if<std::int64_t>(&item)) return std::to_string(*whole);
  if (const auto* real = std::get_if<double>(&item))
    return std::isfinite(*real) ? nlohmann::json(*real).dump() : fmt::format("float(\"{}\")", *real);
  const auto& text = std::get<std::string>(item);
  if (slot == "device") return device_expression(text);
  return std::ranges::count(kDTypeTraits, text, &DTypeTraits::name) != 0 ? "torch." + text : literal(text);
}

std::string arguments_text(const Reproduction& reproduction) {
  std::vector<std::pair<std::string, std::string>> arguments;
  std::map<std::string, std::vector<std::string>> lists;
  for (const TensorArgument& tensor : reproduction.arguments) {
    if (tensor.item == 0) {
      arguments.emplace_back(tensor.slot, tensor_expression(tensor));
      continue;
    }
    constexpr std::size_t kMostGaps = 64;
    std::vector<std::string>& list = lists[tensor.slot];
    list.resize(std::min<std::size_t>(tensor.item - 1, list.size() + kMostGaps), "None");
    list.push_back(tensor_expression(tensor));
  }
  for (const ScalarSummary& scalar : reproduction.op.scalars) {
    for (const ScalarSummary::Item& item : scalar.items) {
      if (scalar.is_list) {
        lists[scalar.slot].push_back(scalar_expression(scalar.slot, item));
      } else {
        arguments.emplace_back(scalar.slot, scalar_expression(scalar.slot, item));
      }
    }
  }
  std::string text;
  for (const auto& [slot, value] : arguments) text += fmt::format("        {}: {},\n", literal(slot), value);
  for (const auto& [slot, items] : lists)
    text += fmt::format("        {}: [{}],\n", literal(slot), fmt::join(items, ", "));
  return text;
}

}  // namespace

std::string reproducer_script(const Reproduction& reproduction) {
  const OpSummary& op = reproduction.op;
  const SourceFrame* const line = op.line();
  // The first two lines can declare an encoding, so they hold none of the user's text.
  const std::string title =
      fmt::format("One op that made a NaN or Inf in step {} of a training run.\n#\n# {}", op.step,
                  printable(line == nullptr ? op.name : location_text(*line) + ": " + line->source));
  return fmt::format(kScript, fmt::arg("title", title), fmt::arg("version", printable(reproduction.torch_version)),
                     fmt::arg("op", op_expression(op.name)), fmt::arg("arguments", arguments_text(reproduction)));
}

}  // namespace opscope
