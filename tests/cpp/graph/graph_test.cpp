#include <algorithm>

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "culpa/graph/cut.h"
#include "culpa/graph/neighbourhood.h"
#include "culpa/graph/repeats.h"

namespace culpa {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

/// Builds a graph whose nodes have one result each, and whose output is the last value.
class Builder {
public:
  ValueId input(DType dtype = DType::Float32) {
    const ValueId id = add_value({}, dtype);
    inputs_.push_back({id, dtype});
    return id;
  }
  ValueId constant() { return add_value({.is_constant = true}, DType::Float32); }
  /// With no dtype, the result is not a tensor.
  ValueId add(std::string op, std::vector<Operand> operands,
              std::optional<DType> dtype = DType::Float32) {
    const ValueId id = add_value({}, dtype);
    nodes.push_back({.op = std::move(op), .inputs = std::move(operands), .outputs = {id}});
    return id;
  }

  Graph graph() const {
    return {nodes, values_, inputs_, {static_cast<ValueId>(values_.size() - 1)}};
  }
  Cut cut(NodeSet some, std::vector<ValueId> exposed = {}) const {
    return cut_out(graph(),
                   {.nodes = std::move(some), .values = tensors, .exposed = std::move(exposed)});
  }

  std::vector<Node> nodes;
  std::shared_ptr<Values> tensors = std::make_shared<Values>();

private:
  ValueId add_value(Value value, std::optional<DType> dtype) {
    const auto id = static_cast<ValueId>(values_.size());
    values_.push_back(std::move(value));
    if (dtype)
      tensors->set(id, Tensor(*dtype, {2}));
    return id;
  }

  std::vector<Value> values_;
  std::vector<Input> inputs_;
};

TEST(Cut, FeedsDataAndKeepsWeightsConstant) {
  Builder model;
  const ValueId indices = model.input(DType::Int64), weight = model.constant();
  const ValueId folded = model.add("Transpose", {{weight}});
  model.add("Gather", {{folded}, {indices}, {indices}});
  EXPECT_THAT(model.cut({1}).inputs, ElementsAre(indices));
  EXPECT_THAT(model.cut({1}).constants, ElementsAre(folded));
  EXPECT_THAT(model.cut({0, 1}).constants, ElementsAre(weight));
}

TEST(Cut, FreezesAShapeOnlyWhereACompilerNeedsIt) {
  Builder model;
  const ValueId x = model.input();
  const ValueId shape = model.add("Shape", {{x, Use::ShapeOnly}});
  const ValueId doubled = model.add("Add", {{shape}, {shape}});
  model.add("Expand", {{x}, {doubled, Use::Static}});
  EXPECT_THAT(model.cut({1}).inputs, ElementsAre(shape));
  EXPECT_THAT(model.cut({2}).constants, ElementsAre(doubled));
  EXPECT_THAT(model.cut({1, 2}).constants, ElementsAre(shape));
  EXPECT_THAT(static_operands(model.graph(), model.cut({1, 2})), ElementsAre(shape));
}

TEST(Cut, FeedsAStaticOperandThatDependsOnData) {
  Builder model;
  const ValueId x = model.input();
  const ValueId count = model.add("ArgMax", {{x}});
  model.add("TopK", {{x}, {count, Use::Static}});
  EXPECT_THAT(model.cut({1}).inputs, ElementsAre(x, count));
}

TEST(Cut, FeedsRandomDraws) {
  Builder model;
  const ValueId draw = model.add("RandomNormal", {});
  model.nodes.back().is_random = true;
  model.add("Neg", {{draw}});
  EXPECT_THAT(model.cut({1}).inputs, ElementsAre(draw));
}

TEST(Cut, ExposesOnlyWhatIsReadOutsideOrTapped) {
  Builder model;
  const ValueId a = model.add("A", {{model.input()}}), b = model.add("B", {{a}});
  const ValueId c = model.add("C", {{b}}), dead = model.add("D", {{c}});
  const ValueId last = model.add("E", {{c}, {a}});
  EXPECT_THAT(model.cut({0, 1, 2}).outputs, ElementsAre(a, c));
  EXPECT_THAT(model.cut({0, 1, 2}, {b}).outputs, ElementsAre(a, b, c));
  EXPECT_THAT(model.cut({0, 1, 2, 3, 4}).outputs, ElementsAre(dead, last));
  EXPECT_THAT(untouched(model.graph(), model.tensors).outputs, ElementsAre(last));
}

TEST(Cut, TakesInCompanionsAndTheMakersOfOpaqueValues) {
  Builder model;
  const ValueId x = model.add("Neg", {{model.input()}});
  const ValueId list = model.add("SplitToSequence", {{x}}, std::nullopt);
  const ValueId longer = model.add("SequenceInsert", {{list}, {x}}, std::nullopt);
  model.add("Abs", {{model.add("ConcatFromSequence", {{longer}})}});
  model.nodes.back().companions = {3};
  EXPECT_THAT(model.cut({3}).nodes, ElementsAre(1, 2, 3));
  EXPECT_THAT(model.cut({3}).inputs, ElementsAre(x));
  EXPECT_THAT(model.cut({4}).nodes, ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(model.cut({1}).outputs, IsEmpty());
}

Builder chain(size_t length) {
  Builder model;
  for (ValueId last = model.input(); model.nodes.size() < length;)
    last = model.add("Neg", {{last}});
  return model;
}

bool share_a_window(const Graph& graph, const NodeSet& nodes) {
  return std::ranges::any_of(windows(graph, graph.all_nodes()), [&](const NodeSet& window) {
    return std::ranges::includes(window, nodes);
  });
}

TEST(Windows, HoldEveryRunOfSixteen) {
  const Graph graph = chain(101).graph();
  for (NodeId first = 0; first + 15 < graph.nodes().size(); ++first)
    EXPECT_TRUE(share_a_window(graph, {first, first + 15})) << first;
}

TEST(Windows, RepeatWithTheLayers) {
  for (const size_t period : {7, 15, 17, 41}) {
    Builder model;
    for (ValueId last = model.input(); model.nodes.size() < 400;)
      last = model.add(model.nodes.size() % period == 0 ? "Abs" : "Neg", {{last}});
    const Graph graph = model.graph();
    std::set<size_t> phases;
    for (const NodeSet& window : windows(graph, graph.all_nodes()))
      phases.insert(window.back() % period);
    EXPECT_LE(phases.size(), period / 16 + 2) << period;
    for (NodeId first = 0; first + 15 < graph.nodes().size(); ++first)
      EXPECT_TRUE(share_a_window(graph, {first, first + 15})) << period << " " << first;
  }
}

TEST(Windows, JoinASideChainToItsReader) {
  Builder model;
  ValueId last = model.input();
  const ValueId side = model.add("Cast", {{model.constant()}});
  while (model.nodes.size() < 200)
    last = model.add("Neg", {{last}});
  model.add("Add", {{side}, {last}});
  EXPECT_TRUE(share_a_window(model.graph(), {0, 199, 200}));
}

TEST(Windows, CoverExactlyTheirNodes) {
  EXPECT_TRUE(rc::check([] {
    Builder model;
    model.input();
    NodeSet chosen;
    const NodeId size = *rc::gen::inRange<NodeId>(1, 200);
    for (NodeId id = 0; id < size; ++id) {
      model.add("Add", {{id - *rc::gen::inRange<ValueId>(0, id + 1)},
                        {*rc::gen::inRange<ValueId>(0, id + 1)}});
      if (*rc::gen::weightedElement<bool>({{1, false}, {4, true}}))
        chosen.push_back(id);
    }
    NodeSet covered;
    for (const NodeSet& window : windows(model.graph(), chosen)) {
      RC_ASSERT(window.size() <= size_t{40});
      covered = with(covered, window);
    }
    RC_ASSERT(covered == chosen);
  }));
}

TEST(Neighbourhood, OrdersByDistanceAndKeepsTheUnreachable) {
  EXPECT_THAT(by_distance(chain(9).graph(), {3}, {0, 1, 2, 4, 7, 8}),
              ElementsAre(2, 4, 1, 0, 8, 7));
}

TEST(Neighbourhood, AncestorsStopAtAGap) {
  const Graph graph = chain(9).graph();
  EXPECT_THAT(ancestors(graph, graph.node(5).outputs, {0, 1, 3, 4, 5, 6}), ElementsAre(3, 4, 5));
}

TEST(Repeats, MatchOpsWiringAttributesAndDtypes) {
  Builder model;
  const ValueId x = model.input(), integer = model.input(DType::Int32);
  const auto add_pair = [&](ValueId operand) {
    model.add("Sub", {{model.add("Exp", {{operand}})}, {x}});
  };
  add_pair(x);
  add_pair(x);
  add_pair(integer);
  add_pair(x);
  model.nodes.back().attributes = "alpha=2";
  model.add("Sub", {{x}, {model.add("Exp", {{x}})}});
  add_pair(x);

  const Graph graph = model.graph();
  const auto among = [&](const NodeSet& candidates) {
    return find_repeats(graph, *model.tensors, {0, 1}, candidates);
  };
  EXPECT_THAT(among(graph.all_nodes()), UnorderedElementsAre(NodeSet{2, 3}, NodeSet{10, 11}));
  EXPECT_THAT(among(without(graph.all_nodes(), {2})), ElementsAre(NodeSet{10, 11}));
}

TEST(Repeats, NeverOverlapAndNeedAConnectedPattern) {
  const Builder model = chain(7);
  const Graph graph = model.graph();
  EXPECT_THAT(find_repeats(graph, *model.tensors, {0, 1}, graph.all_nodes()),
              ElementsAre(NodeSet{2, 3}, NodeSet{4, 5}));
  EXPECT_THAT(find_repeats(graph, *model.tensors, {0, 2}, graph.all_nodes()), IsEmpty());
}

} // namespace
} // namespace culpa
