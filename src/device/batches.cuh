// A thread's sums in the fast walks. A batch is summed in float, and then added to sums in double. If its squares show
// a NaN, an Inf, an overflow or an underflow, it is read again and summed in double, number by number.

namespace opscope::device {

template <int kCount>
__device__ inline float total(const float* numbers) {
  if constexpr (kCount == 1) {
    return numbers[0];
  } else {
    return total<kCount / 2>(numbers) + total<kCount / 2>(numbers + kCount / 2);
  }
}

template <class F>
class Batches {
 public:
  __device__ explicit Batches(const Weight* weights) : weights_(weights) {}

  // open(i) gives the Window of piece i. Returns false, having added nothing, if the batch is not ordinary.
  template <class Open>
  __device__ bool add_quickly(Open open) {
    // All loads are under way before the first is used.
    Window windows[kBatch];
    OPSCOPE_UNROLL for (int i = 0; i < kBatch; ++i) windows[i] = open(i);
    Batch batch;
    OPSCOPE_UNROLL for (int i = 0; i < kBatch; ++i) add_to(batch, windows[i], i == 0);
    if (!batch.is_ordinary()) return batch.present == 0;
    OPSCOPE_UNROLL for (int i = 0; i < F::kNumbers; ++i) buckets_[i] += fmaf(-2, batch.subtracted[i], batch.all[i]);
    sum_ += total<F::kNumbers>(batch.all);
    squares_ += batch.squares;
    lowest_ = fminf(lowest_, batch.extremes.lowest());
    highest_ = fmaxf(highest_, batch.extremes.highest());
    zero_ += batch.present - batch.nonzero;
    checksum_ += batch.checksum;
    return true;
  }

  template <class Open>
  __device__ void add_carefully(Open open) {
    OPSCOPE_KEEP_LOOP for (int piece = 0; piece < kBatch; ++piece) {
      const Window window = open(piece);
      if (window.first < window.end) add_piece_carefully(window);
    }
  }

  // Shared memory in which the threads trade buckets. Its rows begin in different banks.
  using Exchange = double[F::kNumbers][kThreads + F::kLanes];

  // All threads call this, once none of them uses the memory of `exchange`. It is free again afterwards.
  __device__ Part finish(Exchange& exchange) const {
    OPSCOPE_UNROLL for (int i = 0; i < F::kNumbers; ++i) exchange[i][threadIdx.x] = buckets_[i];
    __syncthreads();
    const unsigned own = threadIdx.x % kGroupSize;
    double bucket = 0;
    for (unsigned lane = own / F::kNumbers; lane < kGroupSize; lane += F::kLanes) {
      bucket += exchange[own % F::kNumbers][threadIdx.x - own + lane];
    }
    __syncthreads();
    const auto ordered = [](double number) { return in_order(static_cast<Word>(__double_as_longlong(number))); };
    return {bucket * F::kUnit,
            sum_ * F::kUnit,
            squares_ * F::kUnit * F::kUnit,
            ordered(highest_ * F::kUnit),
            ordered(-lowest_ * F::kUnit),
            nan_,
            pos_inf_,
            neg_inf_,
            zero_,
            checksum_};
  }

 private:
  struct Batch {
    // A bucket is all its numbers, less twice the subtracted ones. That takes no instruction for the sign.
    float all[F::kNumbers] = {};
    float subtracted[F::kNumbers] = {};
    float squares = 0;
    Extremes<F> extremes;
    int present = 0;
    int nonzero = 0;
    Word checksum = 0;

    __device__ bool is_ordinary() const {
      // Beside this, squares that have underflowed are far below rounding.
      constexpr float kLeastSquares = 0x1p-100F;
      const bool has_sums = squares <= kLargestFloat && (squares >= kLeastSquares || nonzero == 0);
      // The zeros that stand for absent numbers must not have become an extreme.
      return has_sums && (present == kBatch * F::kNumbers || nonzero < present ||
                          (extremes.lowest() < 0 && extremes.highest() > 0));
    }
  };

  __device__ static unsigned signs_of(const Place& place) { return place.key >> threadIdx.x % F::kLanes * F::kNumbers; }

  __device__ void add_to(Batch& batch, const Window& window, bool is_first) const {
    const Piece piece = piece_in<F>(window);
    batch.checksum += checksum_of<F>(piece, window.place, weights_);
    batch.present += window.end - window.first;
    batch.nonzero += count_nonzero<F>(piece);
    const Decoded<F> decoded = decode_piece<F>(piece, window.place.shift);
    batch.extremes.add(decoded);
    const unsigned signs = signs_of(window.place);
    // Short chains of additions round less.
    float squares = 0;
    OPSCOPE_UNROLL for (int i = 0; i < F::kNumbers; ++i) {
      const float number = decoded.numbers[i];
      batch.all[i] = is_first ? number : batch.all[i] + number;
      if ((signs & 1U << i) != 0) batch.subtracted[i] = is_first ? number : batch.subtracted[i] + number;
      squares += number * number;
    }
    batch.squares = is_first ? squares : batch.squares + squares;
  }

  __device__ void add_piece_carefully(const Window& window) {
    const Piece piece = piece_in<F>(window);
    checksum_ += checksum_of<F>(piece, window.place, weights_);
    zero_ += window.end - window.first - count_nonzero<F>(piece);
    const Decoded<F> decoded = decode_piece<F>(piece, window.place.shift);
    const unsigned signs = signs_of(window.place);
    OPSCOPE_UNROLL for (int i = 0; i < F::kNumbers; ++i) {
      const int place = i ^ static_cast<int>(window.place.shift % F::kNumbers);
      if (place >= window.first && place < window.end) add_one(decoded.numbers[i], (signs & 1U << i) != 0, buckets_[i]);
    }
  }

  __device__ void add_one(float number, bool is_subtracted, double& bucket) {
    if (fabsf(number) <= kLargestFloat) {
      const double wide = number;
      bucket += is_subtracted ? -wide : wide;
      sum_ += wide;
      squares_ += wide * wide;
      lowest_ = fminf(lowest_, number);
      highest_ = fmaxf(highest_, number);
    } else if (number > 0) {
      ++pos_inf_;
    } else if (number < 0) {
      ++neg_inf_;
    } else {
      ++nan_;
    }
  }

  const Weight* weights_;
  double buckets_[F::kNumbers] = {};
  double sum_ = 0;
  double squares_ = 0;
  float lowest_ = kLargestFloat;
  float highest_ = -kLargestFloat;
  unsigned nan_ = 0;
  unsigned pos_inf_ = 0;
  unsigned neg_inf_ = 0;
  unsigned zero_ = 0;
  Word checksum_ = 0;
};

}  // namespace opscope::device
