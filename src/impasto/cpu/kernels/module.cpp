// The Python module. Each folder's bindings.cpp adds the functions of its kernels.
#include "checks.h"
#include "parallel.h"

namespace impasto {

void define_splat_kernels(nb::module_& m);
void define_method_kernels(nb::module_& m);
void define_field_kernels(nb::module_& m);

}  // namespace impasto

#define IMPASTO_DEFINE_MODULE(name, variable) NB_MODULE(name, variable)

IMPASTO_DEFINE_MODULE(IMPASTO_MODULE, m) {
  using namespace impasto;
  const auto unlocked = nb::call_guard<nb::gil_scoped_release>();
  nb::set_leak_warnings(false);  // a thread or a cycle may still hold tiles when Python exits
  m.attr("source_digest") = IMPASTO_SOURCE_DIGEST;
  m.attr("lanes") = kLanes;
  m.def(
      "start_team", [](int threads) { parallel_for(threads, threads, [](int64_t) {}); }, unlocked);
  define_splat_kernels(m);
  define_method_kernels(m);
  define_field_kernels(m);
}
