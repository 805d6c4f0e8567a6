// What every walk begins and ends with: a block finds its tensor, and adds up what its threads have found.

namespace opscope::device {

// One of the checksum's. In two parts, each product and its addition are one instruction.
struct Weight {
  unsigned low;
  unsigned high;

  __device__ Word whole() const { return Word{high} << 32 | low; }
};

// A block's share of a launch.
struct Share {
  int task;
  unsigned block;  // among those of the task
  unsigned blocks;
  const Weight* weights;
};

template <class Task>
__device__ inline Share find_share(const Launch<Task>& launch) {
  __shared__ struct alignas(16) {
    Weight of[kLineWords];
  } weights;
  if (threadIdx.x < kLineWords) {
    const Word weight = weight_of(threadIdx.x);
    weights.of[threadIdx.x] = {static_cast<unsigned>(weight), static_cast<unsigned>(weight >> 32)};
  }
  __syncthreads();
  int task = 0;
  for (int last = launch.count - 1; task < last;) {
    const int middle = (task + last) / 2;
    if (blockIdx.x < launch.block_ends[middle]) {
      last = middle;
    } else {
      task = middle + 1;
    }
  }
  const unsigned first = task == 0 ? 0 : launch.block_ends[task - 1];
  return {task, blockIdx.x - first, launch.block_ends[task] - first, weights.of};
}

// What a thread has found. Its bucket is its number modulo 32.
struct Part {
  double bucket;
  double sum;
  double squares;
  Word highest;
  Word lowest;
  Word nan;
  Word pos_inf;
  Word neg_inf;
  Word zero;
  Word checksum;
};

__device__ inline Word larger(Word a, Word b) { return a > b ? a : b; }

__device__ inline void merge(Part& whole, const Part& other, bool has_same_bucket) {
  if (has_same_bucket) whole.bucket += other.bucket;
  whole.sum += other.sum;
  whole.squares += other.squares;
  whole.highest = larger(whole.highest, other.highest);
  whole.lowest = larger(whole.lowest, other.lowest);
  whole.nan += other.nan;
  whole.pos_inf += other.pos_inf;
  whole.neg_inf += other.neg_inf;
  whole.zero += other.zero;
  whole.checksum += other.checksum;
}

// `parts` is shared memory for kThreads of them, which no thread still reads.
__device__ inline void add_block(const Part& own, Part* parts, Sums* sums) {
  const unsigned thread = threadIdx.x;
  parts[thread] = own;
  for (unsigned half = kThreads / 2; half != 0; half /= 2) {
    __syncthreads();
    if (thread < half) merge(parts[thread], parts[thread + half], half >= kGroupSize);
  }
  if (thread < kGroupSize) atomicAdd(&sums->sketch[thread], parts[thread].bucket);
  if (thread != 0) return;
  atomicAdd(&sums->sum, parts[0].sum);
  atomicAdd(&sums->squares, parts[0].squares);
  atomicMax(&sums->highest, parts[0].highest);
  atomicMax(&sums->lowest, parts[0].lowest);
  atomicAdd(&sums->nan, parts[0].nan);
  atomicAdd(&sums->pos_inf, parts[0].pos_inf);
  atomicAdd(&sums->neg_inf, parts[0].neg_inf);
  atomicAdd(&sums->zero, parts[0].zero);
  atomicAdd(&sums->checksum, parts[0].checksum);
}

}  // namespace opscope::device
