#include "analysis/samples/find_samples.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "analysis/samples/batch_axis.h"

namespace opscope {
namespace {

std::set<std::uint64_t> spotted_rows(const Trace& trace, const Value& value, SpotKind kind, const BatchAxis& along) {
  const auto first = static_cast<std::uint64_t>(along.first);
  if (along.count == 1) return {first};
  const auto inner = static_cast<std::uint64_t>(along.inner);
  const auto count = static_cast<std::uint64_t>(along.count);
  std::set<std::uint64_t> rows;
  for (const Spots& spots : trace.spots) {
    for (const AxisRange& range :
         spots.value == value.id && spots.kind == kind ? spots.ranges : std::span<AxisRange>()) {
      if (range.axis != along.axis || range.end <= range.first) continue;
      if ((range.end - 1) / inner - range.first / inner + 1 >= count) return {};
      for (std::uint64_t i = range.first / inner; i <= (range.end - 1) / inner; ++i) rows.insert(first + i % count);
    }
  }
  // Then it is the weights, or something that the rows share.
  return rows.size() == count ? std::set<std::uint64_t>() : rows;
}

std::optional<Samples> samples_along(const Trace& trace, const Value& value, SpotKind kind,
                                     std::optional<BatchAxis> along) {
  if (!along) return std::nullopt;
  const LoadedBatch& batch = *along->batch;
  const std::set<std::uint64_t> rows = spotted_rows(trace, value, kind, *along);
  if (rows.empty() || *rows.rbegin() >= batch.size) return std::nullopt;
  Samples samples{{rows.begin(), rows.end()},
                  {},
                  batch.size,
                  std::string(trace.text(batch.dataset)),
                  batch.keeps_order || batch.size == 1};
  samples.indices.resize(batch.samples.empty() ? 0 : rows.size());
  for (std::size_t i = 0; i < samples.indices.size(); ++i) samples.indices[i] = batch.samples[samples.rows[i]];
  return samples;
}

}  // namespace

std::optional<Samples> samples_at(const Trace& trace, const Value& value, SpotKind kind, std::uint64_t step) {
  return samples_along(trace, value, kind, follow_batch_axis(trace, value, step));
}

std::optional<Samples> samples_loaded(const Trace& trace, SpotKind kind,
                                      const std::function<bool(const Value&)>& test) {
  for (const LoadedBatch& batch : trace.batches) {
    for (const ValueId id : batch.tensors) {
      const Value* const tensor = trace.find_value(id);
      if (tensor != nullptr && test(*tensor))
        return samples_along(trace, *tensor, kind, axis_in_batch(trace, batch, *tensor));
    }
  }
  return std::nullopt;
}

bool is_from_loader(const Trace& trace, const Value& value) {
  return std::ranges::any_of(trace.batches | std::views::transform(&LoadedBatch::tensors) | std::views::join,
                             [&](ValueId id) {
                               const Value* const tensor = trace.find_value(id);
                               return tensor != nullptr && tensor->storage == value.storage;
                             });
}

}  // namespace opscope
