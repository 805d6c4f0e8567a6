// The digest in CUDA. NVRTC compiles one kernel at a time on the user's machine, from the files that src/CMakeLists.txt
// lists, and the tests compile them all for the host.

namespace opscope::device {

template <Walk kWalk>
__device__ inline auto blank_task() {
  if constexpr (kWalk == Walk::kGeneral) {
    return Job{};
  } else if constexpr (kWalk == Walk::kDense || kWalk == Walk::kSkewed) {
    return Span{};
  } else {
    return Rows{};
  }
}

template <Walk kWalk>
using TaskOf = decltype(blank_task<kWalk>());

// The results start as zero bytes. A task may have any number of blocks, of kThreads threads.
template <Walk kWalk, Encoding kEncoding>
__device__ inline void digest_tasks(const Launch<TaskOf<kWalk>>& launch) {
  const Share share = find_share(launch);
  const auto& task = launch.tasks[share.task];
  Sums* const sums = launch.sums + launch.results[share.task];
  if constexpr (kWalk == Walk::kGeneral) {
    __shared__ Part parts[kThreads];
    add_block(walk_generally(task, share), parts, sums);
  } else {
    using F = Format<kEncoding>;
    __shared__ union {
      Staged<F> staged;
      typename Batches<F>::Exchange exchange;
      Part parts[kThreads];
    } scratch;
    Batches<F> batches(share.weights);
    if constexpr (kWalk == Walk::kTransposed) {
      walk_transposed(task, share, batches, scratch.staged);
    } else if constexpr (kWalk == Walk::kRows) {
      walk_rows(task, share, batches);
    } else {
      walk_span<F, kWalk == Walk::kSkewed>(task, share, batches);
    }
    add_block(batches.finish(scratch.exchange), scratch.parts, sums);
  }
}

#ifdef __CUDACC_RTC__
constexpr auto kOwnWalk = static_cast<Walk>(OPSCOPE_WALK);
constexpr auto kOwnEncoding = static_cast<Encoding>(OPSCOPE_ENCODING);

// With registers for three blocks on a multiprocessor, the compiler would spill, and put off half of a batch's loads.
extern "C" __global__ void __launch_bounds__(kThreads, kOwnWalk == Walk::kGeneral ? 3 : 2)
    opscope_digest(const __grid_constant__ Launch<TaskOf<kOwnWalk>> launch) {
  digest_tasks<kOwnWalk, kOwnEncoding>(launch);
}
#endif

}  // namespace opscope::device
