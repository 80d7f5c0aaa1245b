#include "tapdbg/kernels/kernels.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <numbers>
#include <numeric>
#include <utility>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"
#include "tapdbg/kernels/convolution.h"
#include "tapdbg/kernels/prefetcher.h"
#include "tapdbg/kernels/scalar_math.h"
#include "tapdbg/kernels/thread_pool.h"

// Without a fused multiply-add, vectors gain little. The kernels need a width that is known when compiling.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#define HWY_COMPILE_ALL_ATTAINABLE
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tapdbg/kernels/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tapdbg::HWY_NAMESPACE {

// clang-format off
#include "tapdbg/kernels/vector-inl.h"
#include "tapdbg/kernels/math-inl.h"
#include "tapdbg/kernels/map-inl.h"
#include "tapdbg/kernels/reduce-inl.h"
#include "tapdbg/kernels/random-inl.h"
#include "tapdbg/kernels/pack-inl.h"
#include "tapdbg/kernels/transpose-inl.h"
#include "tapdbg/kernels/multiply-inl.h"
#include "tapdbg/kernels/gathered-inl.h"
#include "tapdbg/kernels/pool-inl.h"
// clang-format on

constexpr Kernels kKernels{"",
                           map,
                           adam,
                           add_bias,
                           copy_strided,
                           transpose,
                           reduce,
                           multiply,
                           pack,
                           multiply_gathered,
                           pick_at_maxima,
                           add_at_maxima,
                           weighted_sum,
                           uniform,
                           all_finite,
                           moments};

}  // namespace tapdbg::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tapdbg {
namespace {

// Highway's own dispatch lives in a shared library that spends milliseconds calibrating a timer when it is loaded.
std::vector<Kernels> detect_kernels() {
  std::vector<Kernels> found;
  const auto add = [&](std::string_view name, const Kernels& kernels) { found.emplace_back(kernels).name = name; };
#if HWY_TARGETS & HWY_AVX3
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw"))
    add("avx512", N_AVX3::kKernels);
#endif
#if HWY_TARGETS & HWY_AVX2
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2"))
    add("avx2", N_AVX2::kKernels);
#endif
#if HWY_TARGETS & HWY_NEON
  add("neon", N_NEON::kKernels);
#endif
#if HWY_TARGETS & HWY_EMU128
  add("portable", N_EMU128::kKernels);
#else
  add("portable", N_SCALAR::kKernels);
#endif
  return found;
}

const Kernels& choose_kernels() {
  const char* wanted = std::getenv("TAPDBG_ISA");
  std::vector<std::string> names;
  for (const Kernels& kernels : available_kernels()) {
    if (wanted == nullptr || *wanted == '\0' || kernels.name == wanted) return kernels;
    names.emplace_back(kernels.name);
  }
  throw InputError("TAPDBG_ISA: found '{}', expected one of {}", wanted, join(names));
}

}  // namespace

std::span<const Kernels> available_kernels() {
  static const std::vector<Kernels> found = detect_kernels();
  return found;
}

const Kernels& active_kernels() {
  static const Kernels& chosen = choose_kernels();
  return chosen;
}

}  // namespace tapdbg
#endif
