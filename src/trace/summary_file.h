// A few numbers for each step, in a file that outlasts the steps' own.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "trace/block_writer.h"
#include "trace/encoder.h"

namespace opscope {

// L2 norms over a module's trained parameters, as the optimizer used and left them.
struct ModuleNorms {
  std::string module;
  std::optional<double> gradient;
  std::optional<double> parameters;
  std::optional<double> update;  // estimated from sketches

  // Takes in the norms of more parameters. The update is known only if it is of all.
  void add(const ModuleNorms& more);
};

struct StepSummary {
  std::uint64_t step = 0;
  std::uint64_t time_ns = 0;
  std::optional<double> loss;
  std::optional<double> gradient_norm;
  std::optional<double> loss_scale;
  std::vector<ModuleNorms> modules;
  std::vector<std::optional<double>> learning_rates;  // of the groups of the optimizers that stepped
  bool is_leap = false;                               // for the writer, which then does not leave it out
};

// As the file fills, it leaves out the modules of ever more steps, and in the end whole steps. Throws Error.
class SummaryWriter {
 public:
  SummaryWriter(const std::filesystem::path& process_folder, std::uint64_t max_bytes);

  void add(const StepSummary& summary);

  std::uint64_t size() const { return file_.size(); }
  void note_moved_to(const std::filesystem::path& process_folder);

 private:
  // Quarters its rate each time that half of its remaining room is used.
  class Thinning {
   public:
    explicit Thinning(std::uint64_t bytes) : share_(bytes / 2) {}
    bool takes(std::uint64_t step);
    void spend(std::uint64_t bytes);

   private:
    std::uint64_t share_;
    std::uint64_t spent_ = 0;
    std::uint64_t stride_ = 1;
    std::uint64_t offers_ = 0;
    std::optional<std::uint64_t> last_step_;
    bool takes_last_ = false;
  };

  BlockWriter file_;
  Encoder encoder_;
  std::map<std::string, std::uint32_t> names_;
  Thinning steps_;
  Thinning modules_;
  std::uint64_t spared_leaps_ = 0;
};

struct StoredSummaries {
  std::vector<StepSummary> steps;  // in order
  std::string damage;              // a warning, if some could not be read
};

// Empty if the folder has no such file.
StoredSummaries read_summaries(const std::filesystem::path& process_folder);

// Its ops were stored before its summary. Nothing if no summary can be read.
std::optional<std::uint64_t> last_summarized_step(const std::filesystem::path& process_folder);

std::filesystem::path summary_path(const std::filesystem::path& process_folder);

}  // namespace opscope
