// Some stretches of a large recording, to be read as one trace.
#pragma once

#include <functional>
#include <optional>
#include <set>

#include "trace/origins.h"
#include "trace/survey.h"

namespace opscope {

class Excerpt {
 public:
  explicit Excerpt(const Survey& survey) : survey_(&survey) {}

  void add(std::optional<std::size_t> stretch);
  void add(std::size_t first, std::size_t end);
  void add_steps(StepRange steps);

  // These add the stretches from one end until they have that many steps and bytes. A long step counts as several.
  void add_from(std::size_t first, std::uint64_t steps, std::uint64_t bytes = 0);
  void add_before(std::size_t end, std::uint64_t steps, std::uint64_t bytes = 0);

  bool has(std::size_t stretch) const { return chosen_.contains(stretch); }
  std::uint64_t bytes() const;

  // The steps that `scope` asks for do not count.
  Trace read(ReadScope scope = {}) const;

  // With the origins of what the stretches up to `last` have taken over from others.
  Trace read(Origins& origins, std::size_t last, ReadScope scope = {}) const;

 private:
  void add_run(std::size_t start, bool goes_back, std::uint64_t steps, std::uint64_t bytes);
  Trace read(ReadScope scope, const std::function<LooseRecords(const Trace&)>& fetch) const;

  const Survey* survey_;
  std::set<std::size_t> chosen_;
};

}  // namespace opscope
