// The samples at fault. docs/samples.md says when they can be known.
#pragma once

#include <functional>
#include <optional>

#include "analysis/findings/samples.h"
#include "trace/trace.h"

namespace opscope {

// Those in whose rows a value has its NaNs or Infs. Nothing if that is unknown, or true of all rows.
std::optional<Samples> samples_at(const Trace& trace, const Value& value, SpotKind kind, std::uint64_t step);

// The same for the first tensor from a loader that passes the test.
std::optional<Samples> samples_loaded(const Trace& trace, SpotKind kind, const std::function<bool(const Value&)>& test);

// Whether a loader has given the memory that it lies in.
bool is_from_loader(const Trace& trace, const Value& value);

}  // namespace opscope
