#include "report/plan/launch.h"

#include <algorithm>
#include <numeric>

#include "plan/format.h"

namespace opscope::plan {
namespace {

// Collects lines, and refuses what a framework lacks.
class Script {
 public:
  explicit Script(std::string_view framework) : framework_(framework) {}

  void add(const std::string& line, bool is_wanted = true) { text_ += is_wanted ? line + "\n" : ""; }

  void need(bool holds, std::string_view feature) const {
    if (!holds)
      fail("{0} has no setting for {1}, which this plan uses; plan with --framework {0}", framework_, feature);
  }

  void need_schedule(const Pipeline& pipeline, std::initializer_list<Schedule> known) const {
    need(pipeline.stages == 1 || std::ranges::count(known, pipeline.schedule) > 0,
         fmt::format("the schedule {}", kScheduleNames[static_cast<int>(pipeline.schedule)]));
  }

  const std::string& text() const { return text_; }

 private:
  std::string_view framework_;
  std::string text_;
};

bool follows_layout(const Model& model, const Estimate& estimate) {
  Placement by_rule;
  place_layers(model, estimate.layout, estimate.placement.layers(), by_rule);
  return by_rule == estimate.placement;
}

std::string megatron_layout(const std::vector<int>& layers, int mtp_layers) {
  std::vector<std::string> cells;
  cells.reserve(layers.size());
  for (const int count : layers) cells.push_back(count > 2 ? fmt::format("t*{}", count) : std::string(count, 't'));
  return fmt::format("  --pipeline-model-parallel-layout \"E{}{}L\"", joined(cells, "|"), std::string(mtp_layers, 'm'));
}

void add_megatron_recompute(Script& script, const Model& model, const ParallelLayout& layout) {
  script.need(layout.recompute_every == 0, "recomputing every Nth layer");
  if (layout.recompute == ParallelLayout::kFull) {
    script.add("  --recompute-granularity full --recompute-method uniform --recompute-num-layers 1");
  } else if (layout.recompute_layers > 0) {
    script.need(layout.recompute == ParallelLayout::kNoRecompute, "full and selective recomputation together");
    script.add(fmt::format("  --recompute-granularity full --recompute-method block --recompute-num-layers {}",
                           layout.recompute_layers));
  } else if (layout.recompute == ParallelLayout::kSelective) {
    const bool has_others = model.kv_lora > 0 || model.experts > 0;
    script.add(fmt::format("  --recompute-granularity selective --recompute-modules{}{}{}",
                           layout.attention == ParallelLayout::kPlain || !has_others ? " core_attn" : "",
                           model.kv_lora > 0 ? " mla_up_proj" : "", model.experts > 0 ? " moe_act" : ""));
  }
}

// A list by stage, or with several chunks a list of such lists.
std::string yaml_counts(const Pipeline& pipeline, const std::vector<int>& by_cell) {
  std::vector<std::string> rows;
  for (const std::vector<int>& row : by_chunk_and_stage(pipeline, by_cell))
    rows.push_back("[" + joined(row, ", ") + "]");
  return rows.size() == 1 ? rows.front() : "[" + joined(rows, ", ") + "]";
}

std::string yaml_offset(const Pipeline& pipeline, const Placement& placement, int counted_in_tail) {
  std::vector<int> layers = placement.layers();
  layers.back() += counted_in_tail;
  const int share = std::accumulate(layers.begin(), layers.end(), 0) / pipeline.cells();
  for (int& count : layers) count -= share;
  return yaml_counts(pipeline, layers);
}

// Each key counts from a cell's first layer, so a heavier type is counted in the lighter keys too.
std::string yaml_recompute(const Pipeline& pipeline, const Placement& placement) {
  const auto counts = [&](std::initializer_list<Recompute> types) {
    std::vector<int> sum(pipeline.cells());
    for (const Recompute type : types) std::ranges::transform(sum, placement.of_type(type), sum.begin(), std::plus());
    return yaml_counts(pipeline, sum);
  };
  return fmt::format("recompute_config:\n  recompute: {}\n  select_recompute: {}\n  select_comm_recompute: {}",
                     counts({kFull}), counts({kFull, kBoth, kSelective}), counts({kFull, kBoth, kCommunication}));
}

std::string mindformers_scheduler(const Script& script, const Pipeline& pipeline) {
  script.need_schedule(pipeline, {Schedule::k1F1B, Schedule::kInterleaved, Schedule::kGPipe, Schedule::kLessMemory,
                                  Schedule::kSequenceSplit, Schedule::kDualPipeV});
  script.need(pipeline.schedule != Schedule::kLessMemory || pipeline.stages % 2 == 0,
              "interleaved-less-memory on an odd number of stages");
  // By Schedule.
  constexpr std::array<std::string_view, kScheduleNames.size()> kSchedulers = {
      "gpipe", "1f1b", "1f1b", "seqsmartvpp", "seqpipe", "", "zero_bubble_v"};
  return fmt::format("  pipeline_config:\n    pipeline_interleave: {}\n    pipeline_scheduler: \"{}\"",
                     pipeline.chunks > 1 || pipeline.splits > 1, kSchedulers[static_cast<int>(pipeline.schedule)]);
}

std::string torchtitan_parts(const std::vector<int>& layers) {
  std::vector<std::string> parts;
  int layer = 0;
  for (const int count : layers) {
    std::vector<std::string> modules;
    if (parts.empty()) modules.emplace_back("tok_embeddings");
    for (int index = 0; index < count; ++index) modules.push_back(fmt::format("layers.{}", layer++));
    if (parts.size() + 1 == layers.size()) modules.insert(modules.end(), {"norm", "output"});
    parts.push_back("  [\"" + joined(modules, "\", \"") + "\"],\n");
  }
  return "module_fqns_per_model_part = [\n" + joined(parts, "") + "]";
}

}  // namespace

std::vector<std::vector<int>> by_chunk_and_stage(const Pipeline& pipeline, const std::vector<int>& by_cell) {
  std::vector<std::vector<int>> matrix(pipeline.chunks);
  for (int chunk = 0; chunk < pipeline.chunks; ++chunk) {
    for (int stage = 0; stage < pipeline.stages; ++stage)
      matrix[chunk].push_back(by_cell[pipeline.cell_of(chunk, stage)]);
  }
  return matrix;
}

std::string megatron_arguments(const Model& model, const Estimate& estimate) {
  const ParallelLayout& layout = estimate.layout;
  Script script("megatron");
  script.need_schedule(layout.pipeline(), {Schedule::k1F1B, Schedule::kInterleaved});
  script.need(layout.zero <= 1, "ZeRO-2 or ZeRO-3");
  script.need(follows_layout(model, estimate), "recomputation that differs between stages");
  script.add(
      fmt::format("# For {} devices. Source this file, and pass \"${{LAYOUT_ARGS[@]}}\" beside the model's "
                  "arguments.\nLAYOUT_ARGS=(",
                  layout.gpus));
  script.add(fmt::format("  --seq-length {}\n  --global-batch-size {}\n  --micro-batch-size {}", layout.seq,
                         layout.global_batch, layout.micro_batch));
  script.add(
      fmt::format("  --tensor-model-parallel-size {}\n  --pipeline-model-parallel-size {}", layout.tp, layout.pp));
  const std::vector<int> layers = estimate.placement.layers();
  const bool is_even = std::ranges::min(layers) == std::ranges::max(layers);
  script.add(megatron_layout(layers, model.mtp_layers), !is_even);
  script.add(fmt::format("  --num-layers-per-virtual-pipeline-stage {}", layers.front()), is_even && layout.vpp > 1);
  script.add(fmt::format("  --context-parallel-size {} --cp-comm-type {}", layout.cp,
                         layout.cp_kind == ParallelLayout::kRing ? "p2p" : "a2a"),
             layout.cp > 1);
  script.add(fmt::format("  --expert-model-parallel-size {} --expert-tensor-parallel-size 1", layout.ep),
             layout.ep > 1);
  script.add("  --moe-token-dispatcher-type alltoall --moe-grouped-gemm", model.experts > 0);
  script.add("  --sequence-parallel", layout.sp != 0);
  script.add("  --tp-comm-overlap", layout.async_tp != 0 && layout.tp > 1);
  // Megatron offloads only with it. It never takes more memory.
  script.add("  --use-distributed-optimizer", layout.zero == 1 || layout.offload != 0);
  if (layout.shard > 0)
    script.add(fmt::format("  --num-distributed-optimizer-instances {}", layout.dp * layout.cp / layout.shard),
               layout.zero == 1);
  script.add(layout.zero == 1 ? "  --overlap-grad-reduce --overlap-param-gather" : "  --overlap-grad-reduce",
             layout.overlap != 0);
  script.add("  --optimizer-cpu-offload --optimizer-offload-fraction 1.0 --use-precision-aware-optimizer",
             layout.offload != 0);
  add_megatron_recompute(script, model, layout);
  script.add("  --cross-entropy-loss-fusion --cross-entropy-fusion-impl te", layout.fused_loss != 0);
  script.add("  --attention-backend unfused", layout.attention == ParallelLayout::kPlain);
  script.add(layout.precision == ParallelLayout::kFp16 ? "  --fp16 --accumulate-allreduce-grads-in-fp32" : "  --bf16",
             layout.precision != ParallelLayout::kFp32);
  script.add("  --fp8-format hybrid", layout.precision == ParallelLayout::kFp8);
  return script.text() + ")\n";
}

std::string megatron_arguments(const Problem& problem, const Placement& placement) {
  Script script("megatron");
  script.need_schedule(problem.pipeline, {Schedule::k1F1B, Schedule::kInterleaved});
  const bool recomputes = placement.of_type(kNone) != placement.layers();
  script.add("# Megatron takes no recomputation per stage. This layout fits only if each chunk recomputes at least:",
             recomputes);
  for (const Recompute type : {kSelective, kCommunication, kBoth, kFull}) {
    const std::vector<int> counts = placement.of_type(type);
    script.add(fmt::format("#   {} {}", kRecomputeNames[type], joined(counts, ",")), std::ranges::max(counts) > 0);
  }
  script.add(fmt::format("LAYOUT_ARGS=(\n  --pipeline-model-parallel-size {}", problem.pipeline.stages));
  script.add(megatron_layout(placement.layers(), problem.layers.counted_in_tail));
  return script.text() + ")\n";
}

std::string torchtitan_toml(const Model& model, const Estimate& estimate) {
  const ParallelLayout& layout = estimate.layout;
  Script script("torchtitan");
  script.need_schedule(layout.pipeline(),
                       {Schedule::k1F1B, Schedule::kInterleaved, Schedule::kGPipe, Schedule::kDualPipeV});
  script.need(layout.zero == 0 || layout.zero == 3, "ZeRO-1 or ZeRO-2");
  script.need(layout.zero == 3 || layout.cp == 1, "context parallelism without ZeRO-3");
  script.need(follows_layout(model, estimate) && layout.recompute_layers == 0, "recomputing a chunk's first layers");
  script.need(layout.recompute_every == 0 || layout.recompute == ParallelLayout::kNoRecompute,
              "two kinds of recomputation together");
  script.need(layout.precision != ParallelLayout::kFp16 && layout.attention == ParallelLayout::kFlash,
              "fp16 or plain attention");
  script.need(layout.tp == 1 || layout.sp != 0, "tp without sp");
  script.need(layout.cp == 1 || layout.cp_kind == ParallelLayout::kRing, "all-to-all context parallelism");
  script.need(layout.shard % layout.cp == 0, "shards that are no multiple of cp");
  script.add(fmt::format("# For {} devices. Merge these keys into the job's TOML.", layout.gpus));
  script.add("[model]\nconverters = [\"quantize.linear.float8\"]\n", layout.precision == ParallelLayout::kFp8);
  script.add(fmt::format("[training]\nseq_len = {}\nglobal_batch_size = {}\nlocal_batch_size = {}", layout.seq,
                         layout.global_batch, layout.micro_batch * (layout.pp > 1 ? layout.micro_batches : 1)));
  script.add("mixed_precision_param = \"float32\"", layout.precision == ParallelLayout::kFp32);
  script.add("enable_cpu_offload = true", layout.offload != 0);
  const int sharded = layout.zero == 0 ? 1 : layout.shard > 0 ? layout.shard / layout.cp : layout.dp;
  script.add(fmt::format("\n[parallelism]\ndata_parallel_replicate_degree = {}\ndata_parallel_shard_degree = {}",
                         layout.dp / sharded, sharded));
  script.add(fmt::format("tensor_parallel_degree = {}\ncontext_parallel_degree = {}\npipeline_parallel_degree = {}",
                         layout.tp, layout.cp, layout.pp));
  script.add(fmt::format("expert_parallel_degree = {}\nexpert_tensor_parallel_degree = 1", layout.ep), layout.ep > 1);
  script.add("enable_async_tensor_parallel = true", layout.async_tp != 0 && layout.tp > 1);
  if (layout.pp > 1) {
    const Schedule schedule = layout.pipeline().schedule;
    const std::string_view name = schedule == Schedule::kGPipe       ? "GPipe"
                                  : schedule == Schedule::kDualPipeV ? "DualPipeV"
                                  : layout.vpp > 1                   ? "Interleaved1F1B"
                                                                     : "1F1B";
    script.add(fmt::format("pipeline_parallel_schedule = \"{}\"\npipeline_parallel_microbatch_size = {}", name,
                           layout.micro_batch));
    script.add(torchtitan_parts(estimate.placement.layers()));
  }
  script.add(
      fmt::format("\n[activation_checkpoint]\nmode = \"{}\"",
                  layout.recompute_every > 0 ? "selective" : find_dimension("recompute")->text(layout.recompute)));
  script.add(fmt::format("selective_ac_option = \"{}\"", layout.recompute_every), layout.recompute_every > 0);
  script.add("selective_ac_option = \"op\"", layout.recompute == ParallelLayout::kSelective);
  std::vector<std::string_view> compiled;
  if (layout.compile != 0) compiled.emplace_back("\"model\"");
  if (layout.fused_loss != 0) compiled.emplace_back("\"loss\"");
  script.add(fmt::format("\n[compile]\nenable = {}\ncomponents = [{}]", !compiled.empty(), joined(compiled, ", ")));
  return script.text();
}

std::string mindformers_yaml(const Model& model, const Estimate& estimate) {
  const ParallelLayout& layout = estimate.layout;
  const Pipeline pipeline = layout.pipeline();
  Script script("mindformers");
  script.need(layout.zero < 3 && layout.precision != ParallelLayout::kFp8, "ZeRO-3 or fp8");
  script.add(fmt::format("# For {} devices. Merge these keys into the job's YAML.\nrunner_config:\n  batch_size: {}",
                         layout.gpus, layout.micro_batch));
  script.add(fmt::format("  gradient_accumulation_steps: {}", layout.micro_batches), layout.pp == 1);
  script.add("optimizer:\n  swap: true", layout.offload != 0);
  script.add(fmt::format(
      "parallel:\n  enable_parallel_optimizer: {}\n  parallel_optimizer_config:\n    gradient_accumulation_shard: {}",
      layout.zero > 0, layout.zero == 2));
  script.add(fmt::format("    optimizer_weight_shard_size: {}", layout.shard), layout.shard > 0);
  script.add(mindformers_scheduler(script, pipeline), layout.pp > 1);
  script.add(
      fmt::format("parallel_config:\n  data_parallel: {}\n  model_parallel: {}\n  pipeline_stage: {}\n  "
                  "context_parallel: {}\n  expert_parallel: {}",
                  layout.dp, layout.tp, layout.pp, layout.cp, layout.ep));
  script.add(fmt::format("  micro_batch_num: {}\n  use_seq_parallel: {}", layout.pp > 1 ? layout.micro_batches : 1,
                         layout.sp != 0));
  script.add("  context_parallel_algo: ulysses_cp", layout.cp > 1 && layout.cp_kind == ParallelLayout::kAllToAll);
  script.add(fmt::format("  seq_split_num: {}", layout.splits), layout.splits > 1);
  script.add(yaml_recompute(pipeline, estimate.placement));
  script.add(fmt::format(
      "model:\n  model_config:\n    seq_length: {}\n    compute_dtype: {}\n    use_flash_attention: {}", layout.seq,
      layout.precision == ParallelLayout::kBf16   ? "bfloat16"
      : layout.precision == ParallelLayout::kFp16 ? "float16"
                                                  : "float32",
      layout.attention == ParallelLayout::kFlash));
  script.add(fmt::format("    pp_interleave_num: {}\n    offset: {}", layout.vpp,
                         yaml_offset(pipeline, estimate.placement, model.mtp_layers)));
  return script.text();
}

std::string mindformers_yaml(const Problem& problem, const Placement& placement) {
  const Pipeline& pipeline = problem.pipeline;
  Script script("mindformers");
  script.add("# Merge these keys into the job's YAML.\nparallel:\n" + mindformers_scheduler(script, pipeline));
  script.add(fmt::format("parallel_config:\n  pipeline_stage: {}\n  micro_batch_num: {}", pipeline.stages,
                         pipeline.micro_batches));
  script.add(fmt::format("  seq_split_num: {}", pipeline.splits), pipeline.splits > 1);
  script.add(yaml_recompute(pipeline, placement));
  script.add(fmt::format("model:\n  model_config:\n    pp_interleave_num: {}\n    offset: {}", pipeline.chunks,
                         yaml_offset(pipeline, placement, problem.layers.counted_in_tail)));
  return script.text();
}

std::string dry_run_yaml(const Placement& placement) {
  const Pipeline pipeline{.stages = placement.cells()};
  const std::vector<int> layers = placement.layers();
  return fmt::format("pipeline_config:\n  pipeline_num: {}\n  num_layer: {}\n  offset: {}\n{}\n", pipeline.stages,
                     std::accumulate(layers.begin(), layers.end(), 0), yaml_offset(pipeline, placement, 0),
                     yaml_recompute(pipeline, placement));
}

}  // namespace opscope::plan
