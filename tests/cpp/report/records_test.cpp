#include <limits>

#include <gmock/gmock.h>

#include "culpa/reproducer/picture.h"
#include "culpa/reproducer/sketch.h"
#include "culpa/tensor/elements.h"

namespace culpa {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Pair;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInf = std::numeric_limits<double>::infinity();

TEST(Picture, PutsEachErrorInItsCellWhateverTheShape) {
  for (const Shape& shape : {Shape{}, {5}, {3, 7, 1}, {2, 61, 131}, {2500}, {49, 65}}) {
    const int64_t size = element_count(shape);
    for (int64_t index = size - 1; index >= 0; index -= 1 + size / 97) {
      std::vector<double> values(size);
      values[index] = -3;
      const Picture picture = picture_of(make_tensor(DType::Float32, shape, values),
                                         Tensor(DType::Float32, shape), std::span(&index, 1));

      std::vector<double> errors(picture.rows * picture.columns);
      errors.at(index / picture.width * picture.rows / picture.height * picture.columns +
                index % picture.width * picture.columns / picture.width) = 3;
      ASSERT_EQ(picture.height * picture.width, size);
      ASSERT_EQ(picture.errors, errors) << index << " of " << size;
      ASSERT_THAT(picture.pairs, Contains(Pair(0, -3)));
    }
  }
}

TEST(Picture, IsSmallForALargeTensorAndEmptyForAnEmptyOne) {
  const Tensor large(DType::Float16, {700, 900, 1}), empty(DType::Float32, {3, 0});
  const Picture picture = picture_of(large, large, {});
  EXPECT_EQ(picture.width, 900);
  EXPECT_LT(picture.errors.size() + picture.pairs.size(), 4000);
  EXPECT_TRUE(picture_of(empty, empty, {}).errors.empty());
}

TEST(Picture, MarksNonFiniteValuesOnlyWhereTheyDisagree) {
  const Tensor actual = make_tensor(DType::Float32, {4}, {kNan, kNan, kInf, -kInf});
  const Tensor expected = make_tensor(DType::Float32, {4}, {kNan, 1, kInf, kInf});
  EXPECT_THAT(picture_of(actual, expected, {}).errors, ElementsAre(0, kInf, 0, kInf));
}

TEST(Picture, GivesAComplexNumberOneCell) {
  const Tensor actual = make_tensor(DType::Complex64, {3}, {0, 0, 1, 2, 0, 0});
  EXPECT_THAT(picture_of(actual, Tensor(DType::Complex64, {3}), {}).errors, ElementsAre(0, 2, 0));
}

/// Node k reads value `sources[k]` and a weight, and gives value k + 1. Value 0 is the input.
Graph graph_of(const std::vector<ValueId>& sources) {
  const auto weight = static_cast<ValueId>(sources.size() + 1);
  std::vector<Node> nodes;
  std::vector<Value> values = {{"x"}};
  for (const ValueId source : sources) {
    const std::string number = std::to_string(nodes.size());
    nodes.push_back({.name = "n" + number,
                     .op = "Add",
                     .inputs = {{source}, {weight}},
                     .outputs = {static_cast<ValueId>(values.size())}});
    values.push_back({"v" + number});
  }
  values.push_back({.name = "weight", .is_constant = true});
  return {nodes, values, {{0}}, {weight - 1}};
}

Strings labels_of(const Sketch& sketch) {
  Strings labels;
  for (const Sketch::Box& box : sketch.boxes)
    labels.push_back(box.name + (box.is_guilty ? "!" : ""));
  return labels;
}

TEST(Sketch, HoldsTheGuiltyAndWhatTouchesThem) {
  const Sketch middle = sketch_of(graph_of({0, 1, 2, 3, 4, 5}), {2, 3});
  EXPECT_THAT(labels_of(middle), ElementsAre("n1", "n2!", "n3!", "n4"));
  EXPECT_THAT(middle.edges, ElementsAre(Pair(0, 1), Pair(1, 2), Pair(2, 3)));
  EXPECT_THAT(labels_of(sketch_of(graph_of({0}), {0})), ElementsAre("x", "n0!", "v0"));
}

TEST(Sketch, StaysSmallWhateverTheGraph) {
  std::vector<ValueId> sources(1000, 1);
  sources.front() = 0;
  const Graph star = graph_of(sources);
  EXPECT_LE(sketch_of(star, {0}).boxes.size(), 5);
  EXPECT_LE(sketch_of(star, star.all_nodes()).boxes.size(), 40);
}

} // namespace
} // namespace culpa
