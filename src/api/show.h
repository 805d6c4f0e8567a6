#pragma once

#include <filesystem>
#include <optional>
#include <ostream>

#include "analysis/op_query.h"
#include "analysis/operator_stats.h"
#include "report/op_listing.h"

namespace opscope {

struct ShowOptions {
  OpQuery query;
  std::optional<std::uint64_t> rank;
  std::optional<std::uint64_t> limit;
  ListFormat format = ListFormat::kText;
};

// Lists the matching ops in order. What is wrong with the recording goes to stderr.
void show(const std::filesystem::path& recording, const ShowOptions& options, std::ostream& out);

// Lists the summary of each of the chosen steps, whether or not their ops were kept.
std::string show_summaries(const std::filesystem::path& recording, const ShowOptions& options);

// Writes as JSON what was recorded of optimizers and module calls in the chosen steps.
void show_facts(const std::filesystem::path& recording, const ShowOptions& options, std::ostream& out);

// Counts the matching ops by dtype.
OperatorStats count_ops(const std::filesystem::path& recording, const ShowOptions& options);

}  // namespace opscope
