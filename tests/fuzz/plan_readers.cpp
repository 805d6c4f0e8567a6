// The planner's files.
#include "api/plan/jobs.h"
#include "inputs.h"
#include "readers.h"

namespace opscope::fuzz {
namespace fs = std::filesystem;
namespace {

// Each begins with a line that is the file's name, whose ending chooses the syntax.
std::vector<std::string> named_seeds(std::initializer_list<const char*> names) {
  std::vector<std::string> seeds;
  for (const char* name : names) {
    const fs::path sample = in_project("tests/python/plan/samples") / name;
    seeds.push_back(name + ("\n" + file_bytes(fs::exists(sample) ? sample : in_project("tests/fuzz/seeds") / name)));
  }
  return seeds;
}

std::string write_named(const fs::path& folder, std::string_view bytes) {
  const std::string_view name = bytes.substr(0, bytes.find('\n'));
  fs::path file = folder / "input.sh";
  for (const char* ending : {".json", ".toml", ".yaml", ".py", ".csv"}) {
    if (name.ends_with(ending)) file.replace_extension(ending);
  }
  set_file_bytes(file, bytes.substr(name.size()));
  return file;
}

void write_answers(const plan::Answer& answer) {
  answer.render("text");
  for (const char* format : {"json", "megatron", "torchtitan", "mindformers", "model"})
    attempt([&] { answer.render(format); });
}

void read_model(const fs::path& folder, std::string_view bytes) {
  write_answers(plan::estimate_job({write_named(folder, bytes)}));
}

void read_deepspeed_config(const fs::path& folder, std::string_view bytes) {
  write_answers(plan::estimate_job({"gpt2", {{"deepspeed", write_named(folder, bytes)}}}));
}

void read_overrides(const fs::path& folder, std::string_view bytes) {
  write_answers(plan::estimate_job({"gpt2", {{"gpus", "16"}, {"tp", "2"}}, {write_named(folder, bytes)}}));
}

void read_measured_runs(const fs::path& folder, std::string_view bytes) {
  for (const plan::MeasuredRun& run : plan::read_runs(write_named(folder, bytes), {"gpt2"}))
    plan::estimate_job(run.request);
}

void read_hardware(const fs::path& folder, std::string_view bytes) {
  set_file_bytes(folder / "hardware.yaml", bytes);
  plan::estimate_job({"gpt2", {{"hardware", folder / "hardware.yaml"}, {"gpus", "16"}, {"tp", "2"}}}).render("json");
}

void read_framework(const fs::path& folder, std::string_view bytes) {
  set_file_bytes(folder / "framework.yaml", bytes);
  plan::estimate_job({"gpt2", {{"framework", folder / "framework.yaml"}, {"gpus", "8"}}}).render("json");
}

void read_layers(const fs::path& folder, std::string_view bytes) {
  set_file_bytes(folder / "layers.json", bytes);
  const plan::Settings settings{{"pp", "2"}, {"micro_batches", "4"}, {"memory", "50000"}};
  plan::balance_job({folder / "layers.json", settings}, {}).render("text");
}

constexpr Reader kPlanReaders[] = {
    {"hugging_face", [] { return named_seeds({"config.json", "latent.json"}); }, read_model},
    {"description", [] { return named_seeds({"described.json"}); }, read_model},
    {"megatron", [] { return named_seeds({"pretrain.sh", "branches.sh", "arguments.yaml"}); }, read_model},
    {"torchtitan", [] { return named_seeds({"recipe.py", "job.toml"}); }, read_model},
    {"mindformers",
     [] { return named_seeds({"mindformers.yaml", "experts.yaml", "hyper_parallel.yaml", "search.yaml"}); },
     read_model},
    {"deepspeed", [] { return named_seeds({"ds_config.json", "offload.json"}); }, read_deepspeed_config},
    {"overrides", [] { return named_seeds({"overrides.yaml"}); }, read_overrides, 100},
    {"measured_runs", [] { return named_seeds({"runs.csv"}); }, read_measured_runs},
    {"hardware", [] { return contents({"src/plan/data/hardware/h100.yaml", "src/plan/data/hardware/h200.yaml"}); },
     read_hardware},
    {"framework",
     [] { return contents({"src/plan/data/frameworks/torchtune.yaml", "src/plan/data/frameworks/deepspeed.yaml"}); },
     read_framework, 100},
    {"layers", [] { return contents({"tests/python/plan/samples/layers.json"}); }, read_layers},
};

}  // namespace

std::span<const Reader> plan_readers() { return kPlanReaders; }

}  // namespace opscope::fuzz
