// Projection, a Gaussian to a thread. Geometry comes first, for every candidate; the host then
// counts what is visible, and only those rows' SH are read.
#include "gaussians.h"

#include "harmonics.h"

using namespace impasto;

// The candidates are `rows`, or if that is null, all rows. A hidden one
// gets a splat of zeros. `faults` counts rows that are out of range or out of order.
IMPASTO_KERNEL(256)
project_geometry(int form, const float* means, const float* shapes, const float* quats,
                 const float* opacities, int64 length, const int64* rows, int64 count, Lens lens,
                 float* splats, int* visible, int* faults) {
  const int64 i = thread_index();
  if (i >= count) return;
  const GaussianArrays gaussians{Form(form), means, shapes, quats, opacities, nullptr, length, 0};
  const int64 row = rows ? rows[i] : i;
  const bool sound = gaussians.has(row) && !(rows && i && rows[i - 1] >= row);
  if (!sound) atomicAdd(faults, 1);

  Splat<float> splat{};
  bool seen = false;
  if (sound) {
    const Projection<float> projection(lens, gaussians.at(row).gaussian);
    if ((seen = projection.is_visible(lens))) splat = projection.splat;
    splat.colour = {};
  }
  store_row(splats, i, splat);
  visible[i] = seen;
}

// Packs the visible candidates; `ranks` is the running total of `visible`.
IMPASTO_KERNEL(256)
pack_visible(const int64* rows, int64 count, const int* visible, const int64* ranks,
             const float* splats, int64* visible_rows, float* visible_splats) {
  const int64 i = thread_index();
  if (i >= count || !visible[i]) return;
  visible_rows[ranks[i] - 1] = rows ? rows[i] : i;
  store_row(visible_splats, ranks[i] - 1, load_row<Splat<float>>(splats, i));
}

IMPASTO_KERNEL(64)
shade(const float* means, const float* sh, int64 length, int sh_width, int degree,
      const int64* rows, int64 count, Lens lens, float* splats) {
  IMPASTO_SHARED(Stage, stage);
  const GaussianArrays gaussians{{}, means, nullptr, nullptr, nullptr, sh, length, sh_width};
  with_sh_count(degree, [&](auto k) {
    constexpr int K = decltype(k)::value;
    const int64 row = stage.load<K>(gaussians, rows, count);
    if (row < 0) return;
    auto splat = load_row<Splat<float>>(splats, thread_index());
    Shading<K, float>(lens.offset_from_eye(load_row<Vec3<float>>(means, row)),
                      stage.floats[threadIdx.x])
        .paint(splat);
    store_row(splats, thread_index(), splat);
  });
}
