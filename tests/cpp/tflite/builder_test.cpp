#include "culpa/frontends/tflite/builder.h"

#include <gtest/gtest.h>

#include "culpa/frontends/tflite/import.h"
#include "culpa/support/scratch.h"
#include "culpa/tensor/elements.h"

namespace culpa::tflite {
namespace {

TEST(FileBuilder, PutsLargeWeightsPastTheFlatbuffer) {
  const std::vector<std::vector<double>> weights = {{1, 2, 3}, {4, 5, 6}};
  FileBuilder builder;
  FileBuilder::Subgraph& main = builder.subgraph(0);
  for (const std::vector<double>& values : weights)
    main.add_tensor(make_tensor_table("w", DType::Float32, {3})
                        .set_number(TensorField::Buffer,
                                    builder.add_buffer(make_tensor(DType::Float32, {3}, values))));
  main.outputs = {builder.add_op(main, "ADD", {0, 1}, make_tensor_table("y", DType::Float32, {3}))};
  Scratch scratch;
  const fs::path path = scratch.new_path(".tflite");
  builder.write(path, /*most_inline=*/16);

  const Imported model(std::make_shared<const File>(Storage::map(path)), nullptr,
                       Quantised::AsIntegers);
  EXPECT_TRUE(model.file->model().tables(ModelField::Buffers).back().has(BufferField::Offset));
  EXPECT_EQ(to_doubles(model.constants.at(0)), weights[0]);
  EXPECT_EQ(to_doubles(model.constants.at(1)), weights[1]);
}

} // namespace
} // namespace culpa::tflite
