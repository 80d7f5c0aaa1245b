#pragma once

#include <cstdint>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace tapdbg {

// While it lives, this thread's arithmetic treats subnormal inputs and results as zero. Kernels run under one.
class FlushSubnormals {
 public:
  FlushSubnormals() : saved_(control()) { set_control(saved_ | kFlush); }
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;
  ~FlushSubnormals() { set_control(saved_); }

 private:
#ifdef __x86_64__
  static constexpr uint64_t kFlush = 0x8040;  // The FTZ and DAZ bits of MXCSR.
  static uint64_t control() { return _mm_getcsr(); }
  static void set_control(uint64_t bits) { _mm_setcsr(bits); }
#elif defined(__aarch64__)
  static constexpr uint64_t kFlush = 1 << 24;  // The FZ bit of FPCR.
  static uint64_t control() {
    uint64_t bits;
    asm volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
  }
  static void set_control(uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits) : "memory"); }
#else
#error "tapdbg knows how to flush subnormals on x86-64 and AArch64 only"
#endif

  uint64_t saved_;
};

}  // namespace tapdbg
