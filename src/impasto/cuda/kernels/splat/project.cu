// Projection, a Gaussian to a thread. Geometry comes first, for every candidate; the host then
// reads how many are visible, and only those rows' SH are read.
#include "splat/gaussians.h"
#include "splat/tiles.h"

#include "harmonics.h"

using namespace impasto;

namespace {

struct Totals {
  BlockSum<int, 256> visible, entries, faults;
};

}  // namespace

// The candidates are `rows`, or if that is null, all rows. Only a visible one's splat is written.
// `totals` starts as zeros. It gets the counts of visible rows, of their pairs with tiles, and of
// rows that are out of range or out of order.
IMPASTO_KERNEL(256)
project_geometry(int form, const float* means, const float* shapes, const float* quats,
                 const float* opacities, int64 length, const int64* rows, int64 count,
                 RasterSettings raster, float* splats, int* visible, int64* totals) {
  const int64 i = thread_index();
  const GaussianArrays gaussians{Form(form), means, shapes, quats, opacities, nullptr, length, 0};
  int seen = 0, tiles = 0, faulty = 0;
  if (i < count) {
    const int64 row = rows ? rows[i] : i;
    faulty = !gaussians.has(row) || (rows && i && rows[i - 1] >= row);
    if (!faulty) {
      const Projection<float> projection(raster, gaussians.at(row).gaussian);
      Splat<float> splat = projection.splat;
      splat.colour = {};
      if ((seen = projection.is_visible(raster))) {
        store_row(splats, i, splat);
        tiles = tiles_under(splat, int(raster.width), 0, int(raster.height));
      }
    }
    visible[i] = seen;
  }

  // Every block adds to the same addresses, so each does it once.
  IMPASTO_SHARED(Totals, sums);
  using Count = unsigned long long;
  const auto add = [&](int column, Count sum) {
    if (sum) atomicAdd(reinterpret_cast<Count*>(totals + column), sum);
  };
  add(0, sums.visible.of<Count>(seen));
  add(1, sums.entries.of<Count>(tiles));
  add(2, sums.faults.of<Count>(faulty));
}

// Packs the visible candidates and gives them their colours. `ranks` is the running total of
// `visible`.
IMPASTO_KERNEL(64)
pack_and_shade(const float* means, const float* sh, int64 length, int sh_width, int degree,
               const int64* rows, int64 count, RasterSettings raster, const int* visible,
               const int* ranks, const float* splats, int64* visible_rows, float* visible_splats) {
  IMPASTO_SHARED(Stage, stage);
  const GaussianArrays gaussians{{}, means, nullptr, nullptr, nullptr, sh, length, sh_width};
  const int64 i = thread_index(), row = i >= count || !visible[i] ? -1 : rows ? rows[i] : i;
  with_sh_count(degree, [&](auto k) {
    constexpr int K = decltype(k)::value;
    stage.load<K>(gaussians, row);
    if (row < 0) return;
    auto splat = load_row<Splat<float>>(splats, i);
    Shading<K, float>(raster.offset_from_eye(load_row<Vec3<float>>(means, row)),
                      stage.floats[threadIdx.x])
        .set_colour(splat);
    visible_rows[ranks[i] - 1] = row;
    store_row(visible_splats, ranks[i] - 1, splat);
  });
}
