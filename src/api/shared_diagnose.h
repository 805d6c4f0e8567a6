// `diagnose` by several processes, each of which reads rank folders on its own disk. docs/ranks.md gives the rules.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "analysis/findings/diagnosis.h"
#include "base/selection.h"

namespace opscope {

// The way between the first process and the others. All calls throw Error if it breaks, and none waits for ever.
class Peers {
 public:
  Peers() = default;
  Peers(const Peers&) = delete;
  Peers& operator=(const Peers&) = delete;
  virtual ~Peers() = default;

  // For the first: a message from or to each of the others. That of one which has gone silent is empty.
  virtual std::vector<std::string> collect() = 0;
  virtual void reply(std::span<const std::string> messages) = 0;

  // For the others. The last message gets no reply but a receipt.
  virtual std::string ask(const std::string& message) = 0;
};

// For the first process: what diagnose() would say with all folders in one. Also throws Error if nothing is found and
// another process has gone silent.
Diagnosis lead_diagnosis(Peers& peers, const std::filesystem::path& recording, StepRange steps,
                         std::span<const std::string> ignored);

// For each of the others.
void help_with_diagnosis(Peers& peers, const std::filesystem::path& recording, StepRange steps);

}  // namespace opscope
