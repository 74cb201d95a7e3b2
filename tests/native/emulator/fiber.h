// A stack to switch to, which the sanitizers are told about.
#pragma once

#include <cstddef>
#include <cstdint>

#if !defined(__x86_64__)
#error "The emulator switches stacks with x86-64 assembly: swapcontext is ten times slower."
#endif
#ifdef EMULATOR_ASAN
#include <sanitizer/common_interface_defs.h>
#endif
#ifdef EMULATOR_TSAN
#include <sanitizer/tsan_interface.h>
#endif

extern "C" void EmulatorSwitchStack(void** saved, void* next);
asm(R"(
  .text
EmulatorSwitchStack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
)");

namespace emulator {

class Fiber {
 public:
  // `entry` must call Entered first, and never return.
  void Reset(void (*entry)()) {
    // What the switch pops: six registers and an address, above which a call leaves one more.
    void** top = reinterpret_cast<void**>(stack_ + sizeof stack_);
    top[-2] = reinterpret_cast<void*>(entry);
    saved_ = top - 8;
#ifdef EMULATOR_TSAN
    tsan_fiber_ = __tsan_create_fiber(0);
#endif
  }

  void Resume() {
#ifdef EMULATOR_ASAN
    void* fake_stack;
    __sanitizer_start_switch_fiber(&fake_stack, stack_, sizeof stack_);
#endif
#ifdef EMULATOR_TSAN
    tsan_caller_ = __tsan_get_current_fiber();
    __tsan_switch_to_fiber(tsan_fiber_, __tsan_switch_to_fiber_no_sync);
#endif
    EmulatorSwitchStack(&caller_, saved_);
#ifdef EMULATOR_ASAN
    __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
#endif
  }

  void Suspend() {
#ifdef EMULATOR_ASAN
    __sanitizer_start_switch_fiber(&fake_stack_, caller_bottom_, caller_size_);
#endif
#ifdef EMULATOR_TSAN
    __tsan_switch_to_fiber(tsan_caller_, __tsan_switch_to_fiber_no_sync);
#endif
    EmulatorSwitchStack(&saved_, caller_);
    Entered();
  }

  void Entered() {
#ifdef EMULATOR_ASAN
    __sanitizer_finish_switch_fiber(fake_stack_, &caller_bottom_, &caller_size_);
#endif
  }

 private:
  alignas(64) char stack_[256 << 10];
  void *saved_, *caller_;
#ifdef EMULATOR_ASAN
  void* fake_stack_;
  const void* caller_bottom_;
  size_t caller_size_;
#endif
#ifdef EMULATOR_TSAN
  void *tsan_fiber_, *tsan_caller_;
#endif
};

// Tell ThreadSanitizer that all before a Release happens before all after a later Acquire.
#ifdef EMULATOR_TSAN
inline void Release(void* token) { __tsan_release(token); }
inline void Acquire(void* token) { __tsan_acquire(token); }
#else
inline void Release(void*) {}
inline void Acquire(void*) {}
#endif

}  // namespace emulator
