#include "vitals/process_vitals.h"

#include <sched.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <vector>

#include "base/files.h"
#include "base/process.h"
#include "base/secrets.h"
#include "vitals/git_commit.h"
#include "vitals/registry.h"

namespace opscope {
namespace fs = std::filesystem;
namespace {

// By whole name, since a prefix such as TORCH_ could let a stranger's token in.
constexpr const char* kAllowedVariables[] = {"ATEN_CPU_CAPABILITY",
                                             "CUBLAS_WORKSPACE_CONFIG",
                                             "CUDA_DEVICE_MAX_CONNECTIONS",
                                             "CUDA_LAUNCH_BLOCKING",
                                             "CUDA_VISIBLE_DEVICES",
                                             "HIP_VISIBLE_DEVICES",
                                             "LOCAL_RANK",
                                             "LOCAL_WORLD_SIZE",
                                             "MKL_CBWR",
                                             "MKL_NUM_THREADS",
                                             "NCCL_ALGO",
                                             "NCCL_IB_DISABLE",
                                             "NCCL_P2P_DISABLE",
                                             "NCCL_PROTO",
                                             "NVIDIA_TF32_OVERRIDE",
                                             "OMP_NUM_THREADS",
                                             "ONEDNN_DEFAULT_FPMATH_MODE",
                                             "ONEDNN_MAX_CPU_ISA",
                                             "PYTHONHASHSEED",
                                             "PYTORCH_ALLOC_CONF",
                                             "PYTORCH_CUDA_ALLOC_CONF",
                                             "RANK",
                                             "SLURM_JOB_ID",
                                             "TORCHDYNAMO_DISABLE",
                                             "TORCHELASTIC_RESTART_COUNT",
                                             "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
                                             "TORCH_COMPILE_DISABLE",
                                             "WORLD_SIZE"};

std::string command_text(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : mask_command(words)) {
    const char* const quote = word.empty() || word.find_first_of(" \t\n") != std::string::npos ? "'" : "";
    text.append(text.empty() ? "" : " ").append(quote).append(word).append(quote);
  }
  return text;
}

// The script's repository says more than that of the folder from which it was started.
std::string commit_of(const std::vector<std::string>& words, const fs::path& directory) {
  const auto script = std::ranges::find_if(words, [](const std::string& word) { return word.ends_with(".py"); });
  const std::string commit = script == words.end() ? "" : git_commit((directory / *script).parent_path());
  return commit.empty() ? git_commit(directory) : commit;
}

std::string cpu_model() {
  // Only its start, since the kernel takes time over each further core.
  std::istringstream file(try_read_file("/proc/cpuinfo", 1024).value_or(""));
  for (std::string line; std::getline(file, line) && !line.empty();) {
    const auto colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return {};
}

void set_if_known(std::string_view key, const std::string& value) {
  if (!value.empty()) set_built_in_vital(key, value);
}

void set_host_vitals() {
  set_if_known("Host.name", host_name());
  if (utsname system{}; ::uname(&system) == 0) {
    set_built_in_vital("Host.system", std::string(system.sysname) + " " + system.release + " " + system.machine);
  }
  static const std::string cpu = cpu_model();
  set_if_known("Host.cpu", cpu);
  if (cpu_set_t cores; ::sched_getaffinity(0, sizeof cores, &cores) == 0) {
    set_built_in_vital("Host.cores", std::to_string(CPU_COUNT(&cores)));
  }
  set_built_in_vital("Host.memory_bytes", std::to_string(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE)));
}

}  // namespace

void set_process_vitals() {
  set_host_vitals();
  set_built_in_vital("Process.id", std::to_string(::getpid()));
  set_built_in_vital("Process.parent_id", std::to_string(::getppid()));
  set_if_known("Process.birth", process_birth(::getpid()));
  set_if_known("Process.parent_birth", process_birth(::getppid()));

  std::error_code ignored;
  const fs::path directory = fs::current_path(ignored);
  const std::vector<std::string> words = command_line();
  set_if_known("Run.command", command_text(words));
  set_if_known("Run.directory", directory);
  set_if_known("Run.git_commit", commit_of(words, directory));
  for (const char* name : kAllowedVariables) {
    if (const char* value = std::getenv(name)) set_built_in_vital(std::string("Environment.") + name, value);
  }
}

}  // namespace opscope
