// The check behind --stop-on-nan. A program that makes harmless NaNs asks for it in every step.
#pragma once

#include <filesystem>
#include <mutex>
#include <optional>

#include "analysis/findings/diagnosis.h"
#include "trace/survey.h"

namespace opscope {

class RunningCheck {
 public:
  // A diagnosis if there is damage since the last call. Only then is more than the latest steps read.
  // Records may arrive up to `steps_back` steps late. Throws Error.
  std::optional<Diagnosis> look(const std::filesystem::path& folder, std::uint64_t step, std::uint64_t steps_back);

  // For a new recording, which may have the old one's folder.
  void forget();

 private:
  std::mutex mutex_;
  std::optional<Survey> latest_;  // of the last file or two
  OpId checked_op_ = 0;
};

}  // namespace opscope
