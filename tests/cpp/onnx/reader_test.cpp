#include <gmock/gmock.h>

#include "culpa/frontends/onnx/messages.h"
#include "culpa/frontends/onnx/onnx.h"
#include "culpa/frontends/onnx/tensor_proto.h"
#include "culpa/support/error.h"
#include "culpa/support/scratch.h"
#include "culpa/tensor/elements.h"

namespace culpa::onnx {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// Looks up ids in a table of five rows, by way of a reshape.
Message lookup_graph() {
  return Message()
      .add(GraphTag::Node, make_node("Reshape", {"ids", "shape"}, "flat"))
      .add(GraphTag::Node, make_node("Gather", {"table", "flat"}, "y"))
      .add(GraphTag::Initializer, make_tensor_proto("shape", make_tensor(DType::Int64, {1}, {-1})))
      .add(GraphTag::Initializer, make_tensor_proto("table", Tensor(DType::Float32, {5, 2})))
      .add(GraphTag::Input, make_value_info("ids", DType::Int64, {{.symbol = "n"}, {3}}))
      .add(GraphTag::Output, make_value_info("y", DType::Float32, {{}, {2}}));
}

std::string model_of(const Message& graph) {
  return Message()
      .add(ModelTag::IrVersion, int64_t{10})
      .add(ModelTag::Graph, graph)
      .add(ModelTag::Opset, Message().add(OpsetTag::Version, int64_t{18}))
      .encoded();
}

class Reading : public testing::Test {
protected:
  std::shared_ptr<const Model> read(std::string_view bytes) {
    const fs::path path = scratch_.new_path(".onnx");
    write_file(path, bytes);
    return read_model(path);
  }

private:
  Scratch scratch_;
};

TEST_F(Reading, KnowsTheRolesOfOperands) {
  const auto model = read(model_of(lookup_graph()));

  EXPECT_EQ(model->graph().node(0).inputs[1].use, Use::Static);
  EXPECT_EQ(model->graph().node(1).inputs[1].use, Use::Data);
  EXPECT_EQ(model->graph().inputs().front().index_bound, 5);
}

TEST_F(Reading, KnowsWhichNodesHoldData) {
  const auto holds = [&](std::string_view op, const Message& attribute) {
    const Message graph = lookup_graph().add(
        GraphTag::Node, make_node(op, {"y"}, "z").add(NodeTag::Attribute, attribute));
    return read(model_of(graph))->graph().nodes().back().holds_data;
  };
  const Message tensor =
      Message().add(AttributeTag::Tensor, make_tensor_proto("t", Tensor(DType::Float32, {1})));
  EXPECT_TRUE(holds("Custom", tensor));
  EXPECT_FALSE(holds("ConstantOfShape", tensor));
  EXPECT_TRUE(holds("Custom", Message().add(AttributeTag::String, std::string(200, 'x'))));
  EXPECT_FALSE(holds("Einsum", Message().add(AttributeTag::String, "...i->...")));
}

TEST_F(Reading, UnpacksListedNumbers) {
  Message halves;
  halves.add(TensorTag::Dims, int64_t{2}).add(TensorTag::Type, code_of(DType::Float16));
  halves.add(TensorTag::Int32s, int64_t{0x3c00}).add(TensorTag::Int32s, int64_t{0xc000});
  const auto model =
      read(model_of(lookup_graph().add(GraphTag::Initializer, halves.add(TensorTag::Name, "h"))));

  EXPECT_THAT(to_doubles(model->constants().at(2)), ElementsAre(1, -2));
}

TEST_F(Reading, RefusesAFileCutAtAnyByte) {
  const std::string whole = model_of(lookup_graph());
  for (size_t length = 0; length < whole.size(); ++length)
    EXPECT_THROW(read(whole.substr(0, length)), Error) << length;
}

TEST_F(Reading, ReadsOrRefusesAFileWithAnyByteChanged) {
  const std::string whole = model_of(lookup_graph());
  size_t refused = 0;
  for (size_t at = 0; at < whole.size(); ++at)
    for (const char byte : {'\x00', '\x7f', '\xff'}) {
      std::string damaged = whole;
      damaged[at] = byte;
      try {
        read(damaged);
      } catch (const Error&) {
        ++refused;
      }
    }
  EXPECT_GT(refused, whole.size());
}

TEST_F(Reading, RefusesSubgraphsThatNestWithoutEnd) {
  Message graph = lookup_graph();
  for (int depth = 0; depth < 100; ++depth) {
    const Message branch = Message().add(AttributeTag::Graph, graph);
    graph = lookup_graph().add(GraphTag::Node,
                               make_node("If", {"ids"}, "z").add(NodeTag::Attribute, branch));
  }
  EXPECT_THAT([&] { read(model_of(graph)); }, ThrowsMessage<Error>(HasSubstr("nest more than")));
}

} // namespace
} // namespace culpa::onnx
