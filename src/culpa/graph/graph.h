#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "culpa/numerics/latitude.h"
#include "culpa/tensor/dtype.h"

namespace culpa {

using NodeId = uint32_t;
using ValueId = uint32_t;
/// Sorted, without repeats. Since ids follow a topological order, so does this.
using NodeSet = std::vector<NodeId>;

inline constexpr NodeId kNoNode = std::numeric_limits<NodeId>::max();
inline constexpr ValueId kNoValue = std::numeric_limits<ValueId>::max();

/// What a node does with an operand.
enum class Use : uint8_t {
  Data,
  /// Compilers want to know it while compiling, like a Reshape's shape.
  Static,
  /// Only its shape is read.
  ShapeOnly,
};

struct Operand {
  ValueId value = 0;
  Use use = Use::Data;
};

/// What an op does that bears on how far rounding can move its result.
enum class Arithmetic : uint8_t {
  Plain,
  /// It moves or selects elements, and so rounds nothing.
  Copy,
  /// It adds up many terms, as a reduction, a matrix product or a normalisation does.
  Sum,
  /// It is built on a sigmoid, a tanh or an erf, which fast kernels compute to an absolute
  /// accuracy.
  Saturating,
  /// The logarithm of a sum that may be near 1, and whose rounding then outweighs a small result.
  LogOfSum,
  /// It multiplies by rounded factors of its own, as a Fourier transform does. So even exact
  /// operands do not give an exact result.
  Scaling,
};

struct Node {
  /// The user's own name.
  std::string name;
  std::string op;
  /// For people to read, as in "axis=1, keepdims=0".
  std::string attributes;
  /// The user's line of code, where it is known.
  std::string source;
  std::vector<Operand> inputs;
  std::vector<ValueId> outputs;
  /// Nodes that a piece must hold as well if it holds this one.
  std::vector<NodeId> companions;
  Arithmetic arithmetic = Arithmetic::Plain;
  bool is_random = false;
  /// It multiplies its first operand by a matrix, which is its second.
  bool is_matrix_product = false;
  /// How few bits the model allows it to keep of its first operand. Zero if it allows no loss.
  int input_bits = 0;
  /// It quantises or dequantises its first operand, with the step that is its second.
  bool is_quantisation = false;
  /// It holds further nodes, in a subgraph or a function.
  bool has_body = false;
  /// It holds data that `attributes` does not show in full, as a tree ensemble does.
  bool holds_data = false;
  /// Its place in the user's file, which tells apart nodes of one name.
  size_t position = 0;
  /// What its definition leaves open, if anything.
  std::optional<Latitude> latitude;
  /// The path of the user's module that it is in, where that is known.
  std::string module;
};

/// The earliest time at which a value can be known, earliest first.
enum class Known : uint8_t { FromConstants, FromShapes, AtRunTime };

struct Value {
  std::string name;
  bool is_constant = false;
  /// It is computed as integers that stand for real numbers, and that a correct kernel may round
  /// either way.
  bool is_quantised = false;

  // The graph fills in the rest.
  NodeId producer = kNoNode;
  NodeSet users;
  bool is_output = false;
  Known known = Known::AtRunTime;
};

struct Dimension {
  /// Negative if it is dynamic.
  int64_t size = -1;
  /// Dynamic dimensions with the same symbol are equal. It may be empty.
  std::string symbol;
};

enum class Container : uint8_t { None, Sequence, Map };

/// An input that an op reads as a count of tokens or of time steps.
struct Length {
  /// The key-value cache whose tokens are counted in, if any, and the axis along which they lie.
  ValueId cache = kNoValue;
  size_t axis = 0;
  /// -1 where the op wants the last position.
  int64_t offset = 0;
};

/// An input as the model declares it, and what the ops that read it tell about it.
struct Input {
  ValueId value = 0;
  /// For a container, this and `shape` describe its items, stacked along a first axis.
  DType dtype = DType::Float32;
  /// Unset if even the rank is unknown.
  std::optional<std::vector<Dimension>> shape;
  /// If the input indexes a table, the table's length.
  std::optional<int64_t> index_bound;
  std::optional<Length> length;
  /// The categories or words that the model knows, with strings as their codes: one list for each
  /// column, or one for all. That of a column of plain numbers is empty.
  std::vector<std::vector<int64_t>> vocabularies;
  Container container = Container::None;
  /// For a map: the keys that the model knows, with strings as their codes.
  std::vector<int64_t> keys;
  DType key_dtype = DType::String;
  bool is_optional = false;
};

/// A model's data flow, with nothing of the framework that it came from.
class Graph {
public:
  Graph() = default;
  /// Requires nodes in topological order.
  Graph(std::vector<Node> nodes, std::vector<Value> values, std::vector<Input> inputs,
        std::vector<ValueId> outputs);

  const Node& node(NodeId id) const { return nodes_[id]; }
  const Value& value(ValueId id) const { return values_[id]; }
  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<Value>& values() const { return values_; }
  const std::vector<Input>& inputs() const { return inputs_; }
  const std::vector<ValueId>& outputs() const { return outputs_; }

  NodeSet all_nodes() const;
  /// The nodes whose results `id` reads, and those that read its results.
  NodeSet producers(NodeId id) const;
  NodeSet consumers(NodeId id) const;
  bool has_dynamic_inputs() const;

private:
  std::vector<Node> nodes_;
  std::vector<Value> values_;
  std::vector<Input> inputs_;
  std::vector<ValueId> outputs_;
};

NodeSet make_set(std::vector<NodeId> nodes);
bool holds(const NodeSet& set, NodeId node);
NodeSet with(const NodeSet& a, const NodeSet& b);
NodeSet without(const NodeSet& a, const NodeSet& b);
bool overlap(const NodeSet& a, const NodeSet& b);

} // namespace culpa
