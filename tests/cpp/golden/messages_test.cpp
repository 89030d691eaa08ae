#include "culpa/golden/messages.h"

#include <gmock/gmock.h>

#include "culpa/tensor/elements.h"

namespace culpa::golden {
namespace {

TEST(Messages, CarryARequest) {
  const Tensor input = make_tensor(DType::Float32, {2, 2}, {1, 2, 3, 4});
  const LaunchRequest sent = {
      "build",
      {.sizes = {{"n", 17, 16}}, .seed = UINT64_MAX, .attachment = "\xff\n"},
      {Block::for_input(input, Layout::ColumnMajor, Fill::Junk)},
      {Block::for_output(input, Fill::Poison, Fill::Zeros)}};
  const LaunchRequest got = decode_request(encode(sent));

  EXPECT_EQ(got.build, sent.build);
  EXPECT_EQ(got.point.id(), sent.point.id());
  EXPECT_EQ(got.point.seed, UINT64_MAX);
  EXPECT_EQ(got.point.attachment, "\xff\n");
  EXPECT_THAT(to_doubles(got.inputs.at(0).tensor()), testing::ElementsAre(1, 2, 3, 4));
  EXPECT_TRUE(got.outputs.at(0).bytes->bytes() == sent.outputs[0].bytes->bytes());
}

TEST(Messages, CarryReturnedTensorsOrAreRefused) {
  EXPECT_FALSE(decode_result(encode(LaunchResult{}))->returned);
  const std::string bytes = encode(LaunchResult{
      .end = LaunchResult::End::Timeout,
      .returned = Tensors{make_tensor(DType::Int4, {3}, {1, -2, 3}), Tensor(DType::Bool, {0})}});
  const LaunchResult got = decode_result(bytes).value();

  EXPECT_EQ(got.end, LaunchResult::End::Timeout);
  EXPECT_THAT(to_integers(got.returned->at(0)), testing::ElementsAre(1, -2, 3));
  EXPECT_EQ(describe(got.returned->at(1)), "bool[0]");
  for (size_t size = 0; size < bytes.size(); ++size)
    EXPECT_FALSE(decode_result(bytes.substr(0, size))) << size;
}

} // namespace
} // namespace culpa::golden
