#include "culpa/conversion/conversion.h"

#include <cmath>

#include <gmock/gmock.h>

#include "culpa/frontends/onnx/messages.h"
#include "culpa/frontends/onnx/onnx.h"
#include "culpa/frontends/onnx/tensor_proto.h"
#include "culpa/support/error.h"
#include "culpa/support/scratch.h"
#include "culpa/tensor/elements.h"
#include "reproducer/function_backends.h"

namespace culpa::onnx {
namespace {

using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::Optional;
using testing::ThrowsMessage;

/// Runs a program of Mul, Add, Sqrt and Cast nodes, and rounds each result to its format.
Results interpret(const Program& program, std::span<const Tensor> inputs) {
  std::map<std::string_view, Tensor> values;
  for (size_t k = 0; k < inputs.size(); ++k)
    values[program.inputs[k]] = inputs[k];
  const std::string bytes = read_file(program.file);
  const ModelProto model(bytes);
  for (const NodeProto& node : model.graph.nodes) {
    const Tensor first = values.at(node.inputs.front());
    std::vector<double> numbers = to_doubles(first);
    const std::vector<double> last = to_doubles(values.at(node.inputs.back()));
    for (size_t i = 0; i < numbers.size() && !node.is("Cast"); ++i)
      numbers[i] = node.is("Mul")   ? numbers[i] * last[i]
                   : node.is("Add") ? numbers[i] + last[i]
                                    : std::sqrt(numbers[i]);
    const bool is_half = node.integer("to", code_of(first.dtype())) == code_of(DType::Float16);
    values[node.outputs.front()] =
        make_tensor(is_half ? DType::Float16 : DType::Float32, first.shape(), numbers);
  }
  Results results;
  for (const std::string& name : program.outputs)
    results.emplace_back(values.at(name));
  return results;
}

class Float16Conversion : public testing::Test {
protected:
  /// The square root of the square of x.
  std::shared_ptr<const Model> magnitude(DType dtype, std::string_view output = "y") {
    const Message graph =
        Message()
            .add(GraphTag::Node, make_node("Mul", {"x", "x"}, "s").add(NodeTag::Name, "square"))
            .add(GraphTag::Node, make_node("Sqrt", {"s"}, output).add(NodeTag::Name, "root"))
            .add(GraphTag::Input, make_value_info("x", dtype, {{2}}))
            .add(GraphTag::Output, make_value_info(output, dtype, {{2}}));
    const fs::path path = scratch.new_path(".onnx");
    write_file(path, Message()
                         .add(ModelTag::IrVersion, int64_t{10})
                         .add(ModelTag::Graph, graph)
                         .add(ModelTag::Opset, Message().add(OpsetTag::Version, int64_t{18}))
                         .encoded());
    return read_model(path);
  }

  Report check(const std::vector<double>& x, std::string_view output = "y") {
    backends.add("reference", interpret);
    Progress progress;
    HuntContext context{options, backends, progress};
    return check_conversion(*magnitude(DType::Float16, output), *magnitude(DType::Float32),
                            "source.onnx", {{{"x", make_tensor(DType::Float32, {2}, x)}}}, context);
  }

  Scratch scratch;
  fake::FunctionBackends backends;
  fake::FunctionBackend& target = backends.add("target", interpret);
  HuntOptions options{.target = {"target"}, .tolerances = {.rtol = {1e-2}}};
};

TEST_F(Float16Conversion, PassesWithinTheUsersTolerance) {
  const Report report = check({1.1, -2.3});

  EXPECT_EQ(report.verdict, Verdict::Pass);
  EXPECT_THAT(report.rows, ElementsAre(Field(&Row::name, "square"), Field(&Row::name, "root")));
}

TEST_F(Float16Conversion, IsHeldToTheRoundingOfFloat16WithNoTolerance) {
  options.tolerances = {};
  EXPECT_EQ(check({1.1, -2.3}).verdict, Verdict::Pass);
  EXPECT_NE(check({1e-4, -2e-4}).verdict, Verdict::Pass) << "the squares underflow";
}

TEST_F(Float16Conversion, IsInconclusiveIfBothOutputsAreAllNan) {
  EXPECT_EQ(check({NAN, NAN}).verdict, Verdict::Inconclusive);
}

TEST_F(Float16Conversion, NamesAnOverflowAndTheNodesToKeep) {
  const Report report = check({1.1, 300});

  EXPECT_EQ(report.verdict, Verdict::Fail);
  EXPECT_EQ(report.conversion->first_overflow, "square");
  EXPECT_THAT(report.conversion->keep_in_float32, Optional(ElementsAre("square", "root")));
  EXPECT_THAT(report.workaround, Optional(Field(&Workaround::code, HasSubstr("node_block_list"))));
  EXPECT_FALSE(report.has_unexplained_failure);
}

TEST_F(Float16Conversion, FailsWithNoCulpritIfNoChoiceOfNodesHelps) {
  options.tolerances = {.rtol = {1e-7}, .atol = {0}};
  const Report report = check({1.1, -2.3});

  EXPECT_EQ(report.verdict, Verdict::Fail);
  EXPECT_TRUE(report.culprits.empty() && report.has_unexplained_failure);
  EXPECT_THAT(report.notes, Contains(HasSubstr("No set of nodes")));
}

TEST_F(Float16Conversion, GivesEveryProgramTheUsersLimits) {
  options.timeout = 5;
  options.max_memory = 1 << 30;
  check({1.1, 300});

  EXPECT_GE(target.budgets.size(), 4);
  EXPECT_THAT(target.budgets,
              Each(AllOf(Field(&Budget::compile_seconds, 5), Field(&Budget::run_seconds, 5),
                         Field(&Budget::memory_bytes, 1 << 30))));
}

TEST_F(Float16Conversion, RefusesModelsWithOtherOutputs) {
  const auto check_unrelated = [&] { check({1, 2}, "z"); };
  EXPECT_THAT(check_unrelated, ThrowsMessage<Error>(HasSubstr("same inputs and outputs")));
}

} // namespace
} // namespace culpa::onnx
