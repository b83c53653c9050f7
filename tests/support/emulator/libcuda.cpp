// A libcuda.so.1 that runs nothing, and prints what NVIDIA's real Python bindings hand to it.
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <map>
#include <string>

namespace {

constexpr int kInvalidContext = 201, kInvalidImage = 200;
char the_context, the_module;
thread_local int depth;

int in_context() { return depth ? 0 : kInvalidContext; }

int launch(const char* name, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned,
           unsigned, unsigned shared, void* stream, void** parameters, void** extra) {
  std::printf("%s grid %u %u %u threads %u shared %u stream %p extra %d count %lld width %d\n",
              name, x, y, z, threads, shared, stream, extra != nullptr,
              *static_cast<long long*>(parameters[1]), *static_cast<int*>(parameters[2]));
  std::fflush(stdout);
  return in_context();
}

#define FUNCTION(name, ...) {name, reinterpret_cast<void*>(+__VA_ARGS__)}

const std::map<std::string, void*> functions = {
    FUNCTION("cuInit", [](unsigned) { return 0; }),
    FUNCTION("cuDeviceGet", [](int* device, int ordinal) { return *device = ordinal, 0; }),
    FUNCTION("cuDevicePrimaryCtxRetain", [](void** out, int) { return *out = &the_context, 0; }),
    FUNCTION("cuCtxPushCurrent", [](void* in) { return ++depth, in == &the_context ? 0 : 1; }),
    FUNCTION("cuCtxPopCurrent", [](void** out) { return --depth, *out = &the_context, 0; }),
    FUNCTION("cuModuleLoadData",
             [](void** out, const char* image) {
               *out = &the_module;
               return std::memcmp(image, "\177ELF", 4) ? kInvalidImage : in_context();
             }),
    FUNCTION("cuModuleGetFunction",
             [](char** out, void* module, const char* name) {
               return *out = strdup(name), module == &the_module ? in_context() : 1;
             }),
    FUNCTION("cuLaunchKernel", launch),
};

}  // namespace

extern "C" int cuGetProcAddress_v2(const char* name, void** function, int, uint64_t, void*) {
  const auto found = functions.find(name);
  *function = found == functions.end() ? nullptr : found->second;
  return 0;
}
