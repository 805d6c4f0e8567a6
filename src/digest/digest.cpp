#include "digest/digest.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <new>
#include <stdexcept>
#include <vector>

#include "digest/gather.h"
#include "digest/layout.h"
#include "digest/pattern.h"
#include "digest/scan.h"
#include "digest/tally.h"

namespace opscope {
namespace {

using digest::Layout;
using digest::Tally;

// Tasks are cut and added up in the same way with and without threads, which is what makes the result the same.
constexpr std::int64_t kTaskElements = std::int64_t{1} << 18;

// Strided elements are gathered into a buffer that stays in the first-level cache. A transpose with long rows needs a
// larger one to use the whole of each cache line that it reads.
constexpr std::int64_t kSmallBufferBytes = std::int64_t{16} << 10;
constexpr std::int64_t kLargeBufferBytes = std::int64_t{512} << 10;
constexpr std::int64_t kCacheLineBytes = 64;

DType number_type(DType dtype) {
  switch (dtype) {
    case DType::kComplex128: return DType::kFloat64;
    case DType::kComplex64: return DType::kFloat32;
    case DType::kComplex32: return DType::kFloat16;
    default: return dtype;
  }
}

std::int64_t checked_product(std::span<const std::int64_t> shape) {
  std::int64_t product = 1;
  bool overflow = false;
  for (const std::int64_t size : shape) {
    if (size < 0) throw std::invalid_argument("cannot digest a tensor with a negative size");
    if (size == 0) return 0;
    overflow |= __builtin_mul_overflow(product, size, &product);
  }
  if (overflow) throw std::invalid_argument("cannot digest a tensor of 2^63 elements or more");
  return product;
}

void check_shard(const StridedTensor& shard) {
  const std::size_t rank = shard.shape.size();
  if (shard.global_shape.size() != rank || shard.global_offset.size() != rank) {
    throw std::invalid_argument("cannot digest a shard whose global shape or offset differs from it in rank");
  }
  checked_product(shard.global_shape);
  for (std::size_t dim = 0; dim < rank; ++dim) {
    if (shard.global_offset[dim] < 0 || shard.global_offset[dim] > shard.global_shape[dim] - shard.shape[dim]) {
      throw std::invalid_argument("cannot digest a shard that reaches outside its global shape");
    }
  }
}

bool is_shard(const StridedTensor& tensor) { return !tensor.global_shape.empty() || !tensor.global_offset.empty(); }

// Feeds a tensor to scan() in pieces that are dense in memory and consecutive in logical index.
class Walk {
 public:
  Walk(const StridedTensor& tensor, std::int64_t elements)
      : tensor_(tensor),
        memory_(Layout::in_memory(tensor)),
        elements_(elements),
        element_bytes_(static_cast<std::int64_t>(traits(tensor.dtype).bytes)) {}

  std::size_t tasks() const { return static_cast<std::size_t>((elements_ - 1) / kTaskElements + 1); }

  void run_task(std::size_t task, Tally& tally) const {
    std::int64_t position = static_cast<std::int64_t>(task) * kTaskElements;
    const std::int64_t end = position + std::min(kTaskElements, elements_ - position);
    if (!is_shard(tensor_)) {
      add_run(position, position, end - position, tally);
      return;
    }
    const Layout global = Layout::in_global_tensor(tensor_);
    while (position < end) {
      const std::int64_t count = std::min(end - position, global.run_length() - position % global.run_length());
      add_run(position, global.offset_of(position), count, tally);
      position += count;
    }
  }

 private:
  const std::byte* data() const { return static_cast<const std::byte*>(tensor_.data); }

  void add_dense(const std::byte* from, std::int64_t index, std::int64_t count, Tally& tally) const {
    const std::uint64_t parts = is_complex(tensor_.dtype) ? 2 : 1;
    digest::scan(number_type(tensor_.dtype), from, parts * index, parts * count, tally);
  }

  void add_run(std::int64_t position, std::int64_t index, std::int64_t count, Tally& tally) const {
    if (memory_.is_dense()) {
      add_dense(data() + position * element_bytes_, index, count, tally);
    } else if (position % memory_.run_length() + count <= memory_.run_length()) {
      add_dense(data() + memory_.offset_of(position) * element_bytes_, index, count, tally);
    } else {
      add_strided(position, index, count, tally);
    }
  }

  void add_strided(std::int64_t position, std::int64_t index, std::int64_t count, Tally& tally) const {
    alignas(kCacheLineBytes) std::byte small[kSmallBufferBytes];
    std::unique_ptr<std::byte[]> large;
    const bool transposed = memory_.rank() > 1 && memory_.axis(1).stride == 1 && memory_.axis(0).stride != 0;
    if (transposed && memory_.axis(0).size > kSmallBufferBytes / kCacheLineBytes &&
        count * element_bytes_ >= kLargeBufferBytes / 2) {
      // A task must not throw, and the small buffer gives the same result.
      large.reset(new (std::nothrow) std::byte[kLargeBufferBytes]);
    }
    std::byte* buffer = large ? large.get() : small;
    const std::int64_t capacity = (large ? kLargeBufferBytes : kSmallBufferBytes) / element_bytes_;
    static_assert(kSmallBufferBytes % (digest::kBlockSize * traits(DType::kComplex128).bytes) == 0);

    while (count > 0) {
      const std::int64_t taken = std::min(count, capacity - index % std::int64_t{digest::kBlockSize});
      digest::gather(data(), memory_, element_bytes_, position, taken, buffer);
      add_dense(buffer, index, taken, tally);
      position += taken;
      index += taken;
      count -= taken;
    }
  }

  const StridedTensor& tensor_;
  Layout memory_;
  std::int64_t elements_;
  std::int64_t element_bytes_;
};

Digest digest_on_threads(const Walk& walk, ParallelFor parallel_for) {
  struct Job {
    const Walk& walk;
    std::vector<Tally> tallies;
  } job{walk, std::vector<Tally>(walk.tasks())};
  const auto run_task = [](void* context, std::size_t task) {
    auto& shared = *static_cast<Job*>(context);
    shared.walk.run_task(task, shared.tallies[task]);
  };
  parallel_for(walk.tasks(), run_task, &job);
  for (std::size_t task = 1; task < walk.tasks(); ++task) job.tallies[0].add(job.tallies[task]);
  return job.tallies[0].to_digest();
}

}  // namespace

Digest compute_digest(const StridedTensor& tensor, ParallelFor parallel_for) {
  if (tensor.strides.size() != tensor.shape.size()) {
    throw std::invalid_argument("cannot digest a tensor whose shape and strides differ in rank");
  }
  const std::int64_t elements = checked_product(tensor.shape);
  if (elements == 0 || tensor.dtype == DType::kOther) return {};
  if (is_shard(tensor)) check_shard(tensor);

  const Walk walk(tensor, elements);
  if (parallel_for != nullptr && walk.tasks() > 1) return digest_on_threads(walk, parallel_for);
  Tally total;
  walk.run_task(0, total);
  for (std::size_t task = 1; task < walk.tasks(); ++task) {
    Tally tally;
    walk.run_task(task, tally);
    total.add(tally);
  }
  return total.to_digest();
}

Digest made_brief(Digest digest) {
  digest.is_brief = true;
  digest.sketch = {};
  digest.sketch_exponent = 0;
  // Not 0, since a search for a tensor's copies by their checksum would then find every tensor.
  digest.checksum = 0;
  for (const std::uint64_t field :
       {digest.count, digest.nan, digest.pos_inf, digest.neg_inf, digest.zero, std::bit_cast<std::uint64_t>(digest.min),
        std::bit_cast<std::uint64_t>(digest.max)}) {
    digest.checksum = device::weight_of(digest.checksum + field);
  }
  return digest;
}

Digest merge_shards(const Digest& a, const Digest& b) {
  if (a.count == 0) return b;
  if (b.count == 0) return a;
  Tally total = Tally::from_digest(a);
  total.add(Tally::from_digest(b));
  return a.is_brief || b.is_brief ? made_brief(total.to_digest()) : total.to_digest();
}

long double sketch_distance(const Digest& a, const Digest& b) {
  const long double unit_a = std::ldexp(1.0L, a.sketch_exponent);
  const long double unit_b = std::ldexp(1.0L, b.sketch_exponent);
  long double squares = 0;
  for (std::size_t bucket = 0; bucket < kSketchSize; ++bucket) {
    const long double difference = a.sketch[bucket] * unit_a - b.sketch[bucket] * unit_b;
    squares += difference * difference;
  }
  return std::sqrt(squares);
}

long double Digest::l2() const { return rms * std::sqrt(static_cast<long double>(finite())); }

}  // namespace opscope
