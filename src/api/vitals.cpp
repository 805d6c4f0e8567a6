#include "api/vitals.h"

#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/log.h"
#include "base/process.h"

namespace opscope {

std::vector<ProcessVitals> recorded_vitals(const std::filesystem::path& recording) {
  std::vector<ProcessVitals> processes;
  for (const ProcessFolder& folder : list_process_folders(recording)) {
    ProcessVitals process = read_process_vitals(folder);
    if (!process.damage.empty()) warn(process.damage);
    if (!process.vitals.empty()) processes.push_back(std::move(process));
  }
  if (processes.empty()) {
    throw Error(recording.string() + " holds no vitals; a recording has them from its first PyTorch op");
  }
  return processes;
}

void note_child_exit(const std::filesystem::path& recording, int wait_status) {
  const bool by_signal = WIFSIGNALED(wait_status);
  const ProcessExit exit{by_signal, by_signal ? WTERMSIG(wait_status) : WEXITSTATUS(wait_status)};
  const std::string own_birth = process_birth(::getpid());
  std::filesystem::path last;
  for (const ProcessFolder& folder : list_process_folders(recording)) {
    const ProcessVitals process{.vitals = read_vitals_file(folder.path).vitals};
    const bool is_of_child = process.value("Process.parent_id") == std::to_string(::getpid()) &&
                             process.value("Process.parent_birth") == own_birth;
    if (is_of_child) last = folder.path;
  }
  if (!last.empty()) write_exit_file(exit_file_path(last).c_str(), exit);
}

}  // namespace opscope
