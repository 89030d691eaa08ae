#include <gmock/gmock.h>

#include "culpa/files/names.h"
#include "culpa/support/error.h"
#include "culpa/support/scratch.h"
#include "culpa/tensor/elements.h"

namespace culpa {
namespace {

using testing::ElementsAre;

auto refuses(const std::string& cause) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(cause));
}

class Folder : public testing::Test {
protected:
  void SetUp() override { fs::create_directory(folder); }

  void put(const fs::path& name, std::string_view bytes) {
    fs::create_directories((folder / name).parent_path());
    write_file(folder / name, bytes);
  }
  /// A nameless TensorProto of one uint8.
  void put_proto(const fs::path& name, char value) {
    put(name, std::string("\x10\x02\x4a\x01") + value);
  }
  std::vector<Sample> read(Role role = Role::Inputs) { return read_samples(folder, role, {}); }

  Scratch scratch;
  const fs::path folder = scratch.new_path(" données");
};

TEST_F(Folder, NamesTensorsByPathInNaturalOrder) {
  put("layer10.JSON", "1");
  put("layer2/out.0.json", "1");
  put("layer2/state.json", R"({"k": 1})");
  put(".DS_Store", "?");
  put("Thumbs.db", "?");
  EXPECT_THAT(names_in(read().at(0)), ElementsAre("layer2/out.0", "layer2/k", "layer10"));
}

TEST_F(Folder, RefusesWhatItCannotAccountFor) {
  EXPECT_THAT([&] { read(); }, refuses("holds no tensors"));
  put("x.json", "1");
  put("y.dat", "1");
  EXPECT_THAT([&] { read(); }, refuses("y.dat: it is in no known format"));
  put("x2.json", R"({"x": 1})");
  EXPECT_THAT([&] { read(); }, refuses("both hold a tensor named 'x'"));
  fs::create_directory_symlink(folder, folder / "loop");
  EXPECT_THAT([&] { read(); }, refuses("nest more than 32 deep"));
}

TEST_F(Folder, ReadsTestDataSetsByRoleAndNumber) {
  put("model.onnx", "?");
  put_proto("test_data_set_10/output_0.pb", 9);
  put_proto("test_data_set_2/input_0.pb", 7);
  for (char k = 0; k < 11; ++k)
    put_proto(fmt::format("test_data_set_2/output_{}.PB", int{k}), k);

  const std::vector<Sample> samples = read(Role::Outputs);
  ASSERT_EQ(samples.size(), 2);
  EXPECT_EQ(samples[0].back().name, "arr_10");
  EXPECT_THAT(to_integers(samples[0].back().tensor), ElementsAre(10));
  EXPECT_THAT(to_integers(samples[1].at(0).tensor), ElementsAre(9));
  EXPECT_THAT([&] { read(); }, refuses("test_data_set_10 holds no tensors; expected input_0.pb"));
}

TEST_F(Folder, WritesEveryFormatInOrder) {
  Sample sample;
  for (const DType dtype : all_dtypes())
    if (dtype != DType::Int4 && dtype != DType::UInt4 && dtype != DType::Complex128)
      sample.push_back({fmt::format("/\"é\n{}", name_of(dtype)),
                        make_tensor(dtype, {is_complex(dtype) ? 1 : 2}, {1, 2})});
  for (const char* name : {"a.json", "a.NPZ", "a.safetensors"}) {
    write_samples(folder / name, Role::Outputs, {sample});
    const Sample again = read_samples(folder / name, Role::Outputs, {}).at(0);
    ASSERT_EQ(names_in(again), names_in(sample));
    for (size_t k = 0; k < sample.size(); ++k) {
      EXPECT_EQ(describe(again[k].tensor), describe(sample[k].tensor));
      EXPECT_EQ(to_doubles(again[k].tensor), to_doubles(sample[k].tensor));
    }
  }
}

TEST_F(Folder, KeepsTheOldFileIfWritingFails) {
  put("a.json", "old");
  const Sample sample = {{"\xff", Tensor()}};
  EXPECT_THAT([&] { write_samples(folder / "a.json", Role::Inputs, {sample}); },
              refuses("not UTF-8"));
  EXPECT_EQ(read_file(folder / "a.json"), "old");
  EXPECT_EQ(std::ranges::distance(fs::directory_iterator(folder)), 1);

  EXPECT_THAT([&] { check_writable(folder / "a.npz", 2); }, refuses("holds one sample"));
  EXPECT_THAT([&] { check_writable(folder / "a.txt", 1); }, refuses("ends in .json"));
  EXPECT_THAT([&] { check_writable(folder / "no" / "a.npz", 1); }, refuses("No such file"));
}

} // namespace
} // namespace culpa
