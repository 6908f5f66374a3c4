// A stand-in for libcuda that runs kernels on the host, one fibre for each thread. A "cubin" is the path of a shared
// library built with shim.h. A thread runs until it must wait, and a warp until all its threads wait at a barrier, so
// whichever goes first gets as far ahead as a GPU could let it.
#undef _FORTIFY_SOURCE  // It forbids jumps between stacks.
#include <dlfcn.h>
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <memory>
#include <numeric>
#include <random>
#include <vector>

enum Status { kSuccess = 0, kInvalidValue = 1, kInvalidImage = 200, kInvalidContext = 201, kLaunchFailed = 719 };
enum Order { kForward, kBackward, kShuffled };
enum State { kReady, kAtExchange, kAtBarrier, kDone };

extern "C" {
struct Index {
  unsigned x;
} threadIdx, blockIdx, blockDim, gridDim;
int order = kForward;
void* last_stream;
long last_card;
}

namespace {

constexpr int kWarp = 32, kMaxThreads = 1024, kStackBytes = 1 << 16;

struct Fibre {
  jmp_buf place;
  std::unique_ptr<char[]> stack;
  State state;
  unsigned exchanges;
};
Fibre fibres[kMaxThreads];
unsigned long long exchanged[kMaxThreads / kWarp][2][kWarp];
jmp_buf scheduler;
void (*kernel)(void**);
void** arguments;
bool partial_mask;
std::vector<long> contexts;
std::mt19937 generator;

void wait_in(State state) {
  fibres[threadIdx.x].state = state;
  if (!_setjmp(fibres[threadIdx.x].place)) _longjmp(scheduler, 1);
}

void fibre_main() {
  while (true) kernel(arguments), wait_in(kDone);
}

void resume(unsigned thread) {
  threadIdx.x = thread;
  if (_setjmp(scheduler)) return;
  Fibre& fibre = fibres[thread];
  if (fibre.stack) _longjmp(fibre.place, 1);
  fibre.stack.reset(new char[kStackBytes]);
  ucontext_t start;
  getcontext(&start);
  start.uc_stack.ss_sp = fibre.stack.get(), start.uc_stack.ss_size = kStackBytes;
  makecontext(&start, fibre_main, 0);
  setcontext(&start);
}

std::vector<unsigned> turns(unsigned count) {
  std::vector<unsigned> result(count);
  std::iota(result.begin(), result.end(), 0);
  if (order == kBackward) std::reverse(result.begin(), result.end());
  if (order == kShuffled) std::shuffle(result.begin(), result.end(), generator);
  return result;
}

// Moves `count` threads on from `state`. False if only some of them reached it, which would hang or corrupt a GPU.
bool release(Fibre* first, unsigned count, State state, bool& any) {
  const auto waiting = std::count_if(first, first + count, [&](const Fibre& fibre) { return fibre.state == state; });
  any = waiting > 0;
  if (waiting == count) std::for_each(first, first + count, [](Fibre& fibre) { fibre.state = kReady; });
  return waiting == 0 || waiting == count;
}

bool run_block() {
  for (unsigned thread = 0; thread < blockDim.x; ++thread) fibres[thread].state = kReady, fibres[thread].exchanges = 0;
  for (bool at_barrier = true; at_barrier;) {
    for (unsigned warp : turns(blockDim.x / kWarp)) {
      const auto lanes = turns(kWarp);
      for (bool at_exchange = true; at_exchange;) {
        for (unsigned lane : lanes) resume(warp * kWarp + lane);
        if (!release(fibres + warp * kWarp, kWarp, kAtExchange, at_exchange)) return false;
      }
    }
    if (!release(fibres, blockDim.x, kAtBarrier, at_barrier)) return false;
  }
  return !partial_mask;
}

}  // namespace

extern "C" {

void __syncthreads() { wait_in(kAtBarrier); }

const unsigned long long* exchange_in_warp(unsigned mask, unsigned long long value) {
  partial_mask |= mask != 0xffffffff;
  auto* values = exchanged[threadIdx.x / kWarp][fibres[threadIdx.x].exchanges++ % 2];
  values[threadIdx.x % kWarp] = value;
  wait_in(kAtExchange);
  return values;
}

int cuInit(unsigned flags) { return flags ? kInvalidValue : kSuccess; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, kSuccess; }
int cuDevicePrimaryCtxRetain(long* context, int device) { return *context = device + 1, kSuccess; }
int cuCtxPushCurrent(long context) { return contexts.push_back(context), kSuccess; }
int cuCtxPopCurrent(long* context) { return *context = contexts.back(), contexts.pop_back(), kSuccess; }

int cuModuleLoadData(void** module, const char* path) {
  if (contexts.size() != 1) return kInvalidContext;
  return (*module = dlopen(path, RTLD_NOW)) ? kSuccess : kInvalidImage;
}

int cuModuleGetFunction(void** function, void* module, const char* name) {
  return (*function = dlsym(module, name)) ? kSuccess : kInvalidValue;
}

int cuLaunchKernel(void (*function)(void**), unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, void* stream, void** parameters,
                   void** extra) {
  if (contexts.size() != 1) return kInvalidContext;
  if (blocks == 0 || blocks >> 31 || threads == 0 || threads > kMaxThreads || threads % kWarp) return kInvalidValue;
  if (grid_y * grid_z * block_y * block_z != 1 || shared_bytes || extra) return kInvalidValue;
  kernel = function, arguments = parameters, blockDim.x = threads, gridDim.x = blocks, partial_mask = false;
  last_stream = stream, last_card = contexts.back() - 1;
  for (unsigned block : turns(blocks)) {
    blockIdx.x = block;
    if (run_block()) continue;
    for (Fibre& fibre : fibres) fibre.stack.reset();
    return kLaunchFailed;
  }
  return kSuccess;
}

int cuGetProcAddress_v2(const char* name, void** function, int, unsigned long long, int*) {
  Dl_info self;
  dladdr(reinterpret_cast<void*>(&cuInit), &self);
  return *function = dlsym(dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD), name), kSuccess;
}

}  // extern "C"
