// Runs a CUDA grid on one core, each thread on a stack of its own. A warp runs as far ahead of the
// others as its barriers allow, and every other block runs backwards, so a missing barrier shows.
#undef _FORTIFY_SOURCE  // it forbids a jump to another stack
#include <setjmp.h>
#include <ucontext.h>

#include "device.hpp"

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace {

enum State { kFinished, kAtWarp, kAtBlock };

struct Fiber {
  jmp_buf resume;
  State state;
  unsigned exchanges;
  char* stack;
};

Fiber fibers[1024];
unsigned current;
jmp_buf scheduler;
unsigned long long exchanged[2][1024];
void (*body)(void**);
void** body_arguments;
const char* failure;

// _longjmp, unlike swapcontext, makes no system call.
void pause(State state) {
  fibers[current].state = state;
  if (!_setjmp(fibers[current].resume)) _longjmp(scheduler, 1);
}

void serve() {
  for (;;) {
    body(body_arguments);
    pause(kFinished);
  }
}

void advance(unsigned thread) {
  current = thread;
  threadIdx = {thread % blockDim.x, thread / blockDim.x % blockDim.y,
               thread / (blockDim.x * blockDim.y)};
  if (_setjmp(scheduler)) return;
  if (fibers[current].stack) _longjmp(fibers[current].resume, 1);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_size = 1 << 16;
  context.uc_stack.ss_sp = fibers[current].stack = new char[context.uc_stack.ss_size];
  makecontext(&context, serve, 0);
  setcontext(&context);
}

// Runs the lanes until all have finished or wait for the block.
void run_warp(unsigned first, unsigned lanes, bool starting, bool backwards) {
  for (unsigned waiting = 1; waiting && !failure; starting = false) {
    waiting = 0;
    for (unsigned i = 0; i < lanes; ++i) {
      const unsigned thread = first + (backwards ? lanes - 1 - i : i);
      if (starting) fibers[thread].exchanges = 0;
      if (starting || fibers[thread].state != kFinished) advance(thread);
      waiting += fibers[thread].state == kAtWarp;
    }
    if (waiting && waiting != 32) failure = "only some lanes of a warp reached an exchange";
  }
}

void run_block(unsigned threads, bool backwards) {
  const unsigned warps = (threads + 31) / 32;
  for (bool starting = true; !failure; starting = false) {
    for (unsigned i = 0; i < warps; ++i) {
      const unsigned first = 32 * (backwards ? warps - 1 - i : i);
      run_warp(first, min(32u, threads - first), starting, backwards);
    }
    unsigned waiting = 0;
    for (unsigned thread = 0; thread < threads; ++thread) {
      waiting += fibers[thread].state == kAtBlock;
    }
    if (!waiting) return;
    if (waiting != threads) failure = "only some threads of a block reached __syncthreads";
  }
}

}  // namespace

void __syncthreads() { pause(kAtBlock); }

const unsigned long long* exchange_in_warp(unsigned mask, unsigned long long value) {
  if (mask != ~0u) failure = "the stand-in exchanges only among whole warps";
  unsigned long long* values = exchanged[fibers[current].exchanges++ % 2];
  values[current] = value;
  pause(kAtWarp);
  return values + current / 32 * 32;
}

const char* run_grid(void (*thread)(void**), void** arguments, const dim3* grid,
                     const dim3* block) {
  body = thread, body_arguments = arguments, gridDim = *grid, blockDim = *block, failure = nullptr;
  for (unsigned long long i = 0; i < 1ull * grid->x * grid->y * grid->z && !failure; ++i) {
    blockIdx = {unsigned(i % grid->x), unsigned(i / grid->x % grid->y),
                unsigned(i / grid->x / grid->y)};
    run_block(block->x * block->y * block->z, i % 2);
  }
  for (unsigned i = 0; failure && i < 1024; ++i) {  // some are stuck inside the kernel
    delete[] fibers[i].stack;
    fibers[i] = {};
  }
  return failure;
}
