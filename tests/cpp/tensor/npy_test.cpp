#include "culpa/tensor/npy.h"

#include <gmock/gmock.h>

#include "culpa/support/error.h"
#include "culpa/support/scratch.h"
#include "culpa/tensor/elements.h"
#include "culpa/tensor/storage.h"

namespace culpa {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class TensorFile : public testing::Test {
protected:
  Scratch scratch;
  const fs::path path = scratch.new_path(".bin");
  const Tensor sample = make_tensor(DType::Float32, {3}, {1, 2, 4});
};

TEST_F(TensorFile, KeepsEveryFormat) {
  for (const DType dtype : all_dtypes()) {
    const Tensor tensor = is_complex(dtype) ? make_tensor(dtype, {}, {1, 2}) : cast(sample, dtype);
    write_npy(path, tensor);
    const Tensor read = read_npy(path);
    EXPECT_EQ(describe(read), describe(tensor));
    EXPECT_EQ(to_doubles(read), to_doubles(tensor));
  }
}

TEST_F(TensorFile, MapsStoredArrays) {
  write_npz(path, {{"empty", Tensor()}, {"sample", sample}});
  const Tensor read = read_npz(path).at(1).tensor;
  EXPECT_EQ(read.storage()->file(), path);
  EXPECT_EQ(read.bytes(), sample.bytes());
}

TEST_F(TensorFile, CanBeReplacedByItsOwnContent) {
  write_npy(path, sample);
  write_npy(path, read_npy(path));
  EXPECT_EQ(read_npy(path).bytes(), sample.bytes());
}

TEST_F(TensorFile, RefusesTwoArraysOfOneName) {
  const auto write = [&] { write_npz(path, {{"x", sample}, {"x", sample}}); };
  EXPECT_THAT(write, ThrowsMessage<Error>(HasSubstr("array \"x\"")));
}

TEST_F(TensorFile, RefusesAFileCutAtAnyByte) {
  const auto expect_refusals = [&](const auto& read) {
    for (size_t size = fs::file_size(path); size-- > 0;) {
      fs::resize_file(path, size);
      EXPECT_THAT(read, ThrowsMessage<Error>(HasSubstr(path.string()))) << size;
    }
  };
  write_npy(path, sample);
  expect_refusals([&] { read_npy(path); });
  write_npz(path, {{"x", sample}});
  expect_refusals([&] { read_npz(path); });
}

TEST_F(TensorFile, RefusesOrStaysInBoundsWithAnyByteDamaged) {
  write_npz(path, {{"x", sample}});
  const std::string intact = read_file(path);
  for (size_t at = 0; at < intact.size(); ++at)
    for (const char byte : {'\0', '9', '\xff'}) {
      write_file(path, std::string(intact).replace(at, 1, 1, byte));
      try {
        for (const NamedTensor& array : read_npz(path))
          EXPECT_LE(to_doubles(array.tensor).size(), sample.size());
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), HasSubstr(path.string()));
      }
    }
}

} // namespace
} // namespace culpa
