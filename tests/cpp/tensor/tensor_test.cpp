#include "culpa/tensor/tensor.h"

#include <array>
#include <numeric>

#include <gmock/gmock.h>

#include "culpa/support/error.h"
#include "culpa/support/scratch.h"
#include "culpa/tensor/elements.h"
#include "culpa/tensor/storage.h"

namespace culpa {
namespace {

using testing::ElementsAre;

Tensor counting(DType dtype, const Shape& shape) {
  std::vector<double> values(element_count(shape));
  std::iota(values.begin(), values.end(), 0);
  return make_tensor(dtype, shape, values);
}

TEST(Tensor, RankZeroAndEmptyAreOrdinary) {
  EXPECT_THAT(to_doubles(Tensor(DType::Float16, {})), ElementsAre(0));
  EXPECT_EQ(Tensor(DType::Int4, {3, 0}).contiguous().bytes(), "");
  EXPECT_EQ(describe(Tensor()), "float32[0]");
}

TEST(Tensor, ViewsShareStorage) {
  const Tensor tensor = counting(DType::Int32, {2, 3});
  const Tensor view = tensor.permute(std::array<size_t, 2>{1, 0}).slice(0, 1, 3);
  EXPECT_EQ(view.storage(), tensor.storage());
  EXPECT_FALSE(view.is_contiguous());
  EXPECT_THAT(to_integers(view), ElementsAre(1, 4, 2, 5));
  EXPECT_THAT(to_integers(view.reshape({4})), ElementsAre(1, 4, 2, 5));
  EXPECT_THROW(view.reshape({5}), Error);
}

TEST(Tensor, StridesMayBeNegativeOrZero) {
  const Tensor view(counting(DType::Int16, {3}).storage(), 4, DType::Int16, {2, 3}, {0, -1});
  EXPECT_THAT(to_integers(view), ElementsAre(2, 1, 0, 2, 1, 0));
}

TEST(Tensor, PacksFourBitElementsLowHalfFirst) {
  const Tensor tensor = counting(DType::UInt4, {5});
  EXPECT_EQ(tensor.bytes(), "\x10\x32\x04");
  EXPECT_EQ(tensor.slice(0, 1, 5).contiguous().bytes(), "\x21\x43");
}

TEST(Tensor, EveryRangeOfAPermutedTensorLoadsInRowMajorOrder) {
  const Tensor view = counting(DType::Float32, {2, 19, 3}).permute(std::array<size_t, 3>{0, 2, 1});
  std::vector<double> all;
  for (int64_t i = 0; i < view.size(); ++i) {
    const std::vector<int64_t> at = unravel(i, view.shape());
    all.push_back(static_cast<double>(at[0] * 57 + at[1] + at[2] * 3));
  }
  for (int64_t first = 0; first <= view.size(); ++first)
    for (int64_t last = first; last <= view.size(); ++last) {
      std::vector<double> values(last - first);
      load(view, first, std::span(values));
      ASSERT_EQ(values, std::vector(all.begin() + first, all.begin() + last));
    }
}

TEST(Tensor, RefusesViewsThatLeaveTheStorage) {
  const auto storage = Storage::allocate(16);
  EXPECT_EQ(Tensor(storage, 0, DType::Float32, {2, 2}).size(), 4);
  EXPECT_THROW(Tensor(storage, 1, DType::Float32, {2, 2}), Error);
  EXPECT_THROW(Tensor(storage, 13, DType::Float32, {}), Error);
  EXPECT_THROW(Tensor(storage, 17, DType::Float32, {0}), Error);
  EXPECT_THROW(Tensor(storage, 0, DType::Float32, {2}, {-1}), Error);
  EXPECT_THROW(Tensor(storage, 0, DType::Float32, {5}, {INT64_MAX / 2}), Error);
  EXPECT_THROW(Tensor(storage, 0, DType::Float32, {2, 2}, {1}), Error);
}

TEST(Tensor, RefusesImpossibleShapes) {
  EXPECT_THROW(Tensor(DType::Int8, {-1}), Error);
  EXPECT_THROW(Tensor(DType::Int8, {0, 1'000'000'000'000, 1'000'000'000'000}), Error);
}

TEST(Storage, AllocatesAlignedZeros) {
  const auto storage = Storage::allocate(3);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(storage->data()) % 64, 0);
  EXPECT_EQ(storage->bytes(), std::string(3, '\0'));
}

TEST(Storage, RemovesATemporaryFileWithItsLastView) {
  Scratch scratch;
  for (const std::string_view content : {"", "abc"}) {
    const fs::path path = scratch.new_path(".bin");
    write_file(path, content);
    auto storage = Storage::map_temporary(path);
    EXPECT_EQ(storage->bytes(), content);
    EXPECT_TRUE(fs::exists(storage->file()));
    storage.reset();
    EXPECT_FALSE(fs::exists(path));
  }
}

} // namespace
} // namespace culpa
