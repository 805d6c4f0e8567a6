// All that the kernels need beyond CUDA's built-in functions. The tests have twins of these for the host.

#define OPSCOPE_UNROLL _Pragma("unroll")
#define OPSCOPE_KEEP_LOOP _Pragma("unroll 1")

// As __half22float2, whose header NVRTC lacks. Exact, subnormal numbers included.
__device__ inline void widen_halves(unsigned pair, float& low, float& high) {
  asm("{.reg .f16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high;}"
      : "=f"(low), "=f"(high)
      : "r"(pair));
}

// The two below are instructions from sm_80 on. They take the lesser or greater of each half, subnormal numbers
// included, and pass over a NaN.
constexpr bool kComparesHalves = __CUDA_ARCH__ >= 800;

template <bool kIsBFloat>
__device__ inline unsigned lesser_halves(unsigned a, unsigned b) {
  if constexpr (kIsBFloat) {
    asm("min.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  } else {
    asm("min.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  }
  return a;
}

template <bool kIsBFloat>
__device__ inline unsigned greater_halves(unsigned a, unsigned b) {
  if constexpr (kIsBFloat) {
    asm("max.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  } else {
    asm("max.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  }
  return a;
}
