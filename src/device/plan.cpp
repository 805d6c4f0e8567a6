#include "device/plan.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <optional>

#include "device/job.h"

namespace opscope::device {
namespace {

constexpr std::array kFastEncodings{Encoding::kFloat32, Encoding::kFloat16, Encoding::kBFloat16, Encoding::kFloat8E4M3,
                                    Encoding::kFloat8E5M2};

// The walks over rows count in 32 bits.
constexpr Signed kMostInRows = Signed{1} << 30;

Signed divide_up(Signed number, Signed by) { return (number + by - 1) / by; }

Signed tile_numbers(const Job& job) { return kTileBytes / job.bytes; }

Divisor divisor_of(Signed number) {
  const auto value = static_cast<unsigned>(number);
  const auto shift = static_cast<unsigned>(std::bit_width(value - 1));
  return {value, static_cast<unsigned>((((Word{1} << shift) - value) << 32) / value + 1), shift};
}

Plan plan_span(const Job& job) {
  const Word at_index_zero = reinterpret_cast<Word>(job.data) - static_cast<Word>(job.first_index * job.bytes);
  return {{at_index_zero % kPieceBytes == 0 ? Walk::kDense : Walk::kSkewed, job.encoding},
          Span{job.data, job.first_index, job.run_length},
          divide_up(job.first_index % kGroupSize + job.run_length, tile_numbers(job))};
}

// All but `across` and `tiles`.
Rows rows_of(const Job& job, const JointAxis& inner, std::span<const JointAxis> outer) {
  Rows rows{};
  rows.data = job.data;
  rows.first_index = job.first_index;
  rows.count = static_cast<unsigned>(job.run_count * job.run_length / inner.size);
  rows.length = static_cast<int>(inner.size);
  rows.byte_step = static_cast<int>(inner.memory_stride * job.bytes);
  rows.begin_groups = job.first_index % kGroupSize == 0;
  for (std::size_t index = 0; index < kRowAxes; ++index) {
    const JointAxis axis = index < outer.size() ? outer[index] : JointAxis{1, 0, 0};
    rows.byte_strides[index] = axis.memory_stride * job.bytes;
    rows.index_strides[index] = axis.index_stride;
    rows.begin_groups &= axis.index_stride % kGroupSize == 0;
    if (index + 1 < kRowAxes) rows.sizes[index] = divisor_of(axis.size);
  }
  return rows;
}

std::optional<Plan> plan_rows(const Job& job, JointAxes joint) {
  const JointAxis inner = joint.axes[0];
  const std::span outer(joint.axes + 1, static_cast<std::size_t>(joint.count - 1));
  const Signed count = job.run_count * job.run_length;
  const Signed most_groups = count / inner.size * (inner.size / kGroupSize + 2);
  if (inner.index_stride != 1 || outer.empty() || outer.size() > kRowAxes ||
      std::max({inner.size, std::abs(inner.memory_stride) * job.bytes, most_groups}) > kMostInRows) {
    return std::nullopt;
  }
  // Rows that are neighbours in memory get neighbouring threads.
  std::ranges::sort(outer, {}, [](const JointAxis& axis) { return std::abs(axis.memory_stride); });
  const bool is_transposed = inner.memory_stride != 1;
  if (is_transposed && std::abs(outer.front().memory_stride) >= std::abs(inner.memory_stride)) return std::nullopt;

  Rows rows = rows_of(job, inner, outer);
  const Signed groups = divide_up(inner.size + (rows.begin_groups ? 0 : kGroupSize - 1), kGroupSize);
  const Signed tile_groups = tile_numbers(job) / kGroupSize;
  const Signed across = is_transposed ? divide_up(rows.count, tile_groups / kBatch) : groups;
  const Signed tiles = is_transposed ? across * divide_up(groups, kBatch) : divide_up(rows.count * groups, tile_groups);
  // Short or few rows leave most of a tile empty, and the general kernel costs about as much as this many fast ones.
  constexpr Signed kMostWaste = 8;
  if (tiles > 1 && tiles * tile_numbers(job) > kMostWaste * count) return std::nullopt;
  rows.across = divisor_of(across);
  rows.tiles = static_cast<unsigned>(tiles);
  return Plan{{is_transposed ? Walk::kTransposed : Walk::kRows, job.encoding}, rows, tiles};
}

template <class Task>
void pack_one(std::span<const Plan> plans, Sums* sums, int resident_blocks,
              const std::function<void(void*, unsigned)>& launch) {
  static_assert(sizeof(Launch<Task>) <= Launch<Task>::kMostBytes);
  Launch<Task> parameter{};
  parameter.sums = sums;
  Signed tiles = 0;
  for (const Plan& plan : plans) tiles += plan.tiles;
  // All blocks should run at once, for equally long, though each task's number of them is rounded up.
  const Signed room = std::max<Signed>(resident_blocks + 1 - std::ssize(plans), divide_up(resident_blocks, 2));
  const Signed tiles_per_block = divide_up(tiles, room);
  unsigned blocks = 0;
  for (const Plan& plan : plans) {
    blocks += static_cast<unsigned>(divide_up(plan.tiles, tiles_per_block));
    parameter.block_ends[parameter.count] = blocks;
    parameter.results[parameter.count] = plan.result;
    parameter.tasks[parameter.count++] = std::get<Task>(plan.task);
  }
  launch(&parameter, blocks);
}

}  // namespace

std::vector<Kernel> every_kernel() {
  std::vector<Kernel> kernels{{}};
  for (const Walk walk : {Walk::kDense, Walk::kSkewed, Walk::kRows, Walk::kTransposed}) {
    for (const Encoding encoding : kFastEncodings) kernels.push_back({walk, encoding});
  }
  return kernels;
}

std::string name_of(Kernel kernel) {
  constexpr std::array kWalks{"general", "dense ", "skewed ", "rows ", "transposed "};
  std::string name = kWalks.at(static_cast<std::size_t>(kernel.walk));
  if (kernel.walk != Walk::kGeneral) name += traits(float_type_of(kernel.encoding)).name;
  return name;
}

Plan best_plan(const Job& job) {
  if (std::ranges::count(kFastEncodings, job.encoding) == 0) return general_plan(job);
  const JointAxes joint = joint_axes(job);
  if (joint.count <= 1 && joint.axes[0].memory_stride == 1 && joint.axes[0].index_stride == 1) return plan_span(job);
  const std::optional<Plan> plan = plan_rows(job, joint);
  return plan ? *plan : general_plan(job);
}

Plan general_plan(const Job& job) {
  // Each block ends with forty atomic additions, so it should have some work.
  constexpr Signed kGroupsPerTile = 64;
  return {{}, job, divide_up(job.run_count * job.groups_per_run, kGroupsPerTile)};
}

void pack_launches(std::span<const Plan> plans, Sums* sums, int resident_blocks,
                   const std::function<void(void* parameter, unsigned blocks)>& launch) {
  const auto pack = [&]<class Task>(const Task& /*first*/) {
    const auto some = plans.first(std::min<std::size_t>(plans.size(), Launch<Task>::kCapacity));
    pack_one<Task>(some, sums, std::max(resident_blocks, 1), launch);
    return some.size();
  };
  while (!plans.empty()) plans = plans.subspan(std::visit(pack, plans.front().task));
}

}  // namespace opscope::device
