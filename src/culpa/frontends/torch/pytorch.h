// The PyTorch front end, without PyTorch. Python describes an exported graph once; from then on its
// pieces are written as Python source, which any version of PyTorch can run.
#pragma once

#include "culpa/graph/frontend.h"
#include "culpa/graph/tensor_file.h"

namespace culpa::pytorch {

/// What a node does with the graphs that it holds.
struct ControlFlow {
  /// "cond", "while_loop" or "scan". Empty for any other node.
  std::string op;
  std::vector<std::shared_ptr<const Model>> bodies;
  /// A loop's first operands are carried from one iteration to the next. Those after them are
  /// scanned along their first axis, and the rest stay as they are.
  size_t carried = 0;
  size_t scanned = 0;
};

/// The bodies, with the inputs that they get if the node gets these operands.
std::vector<Body> open_bodies(const ControlFlow& flow, std::vector<Tensor> operands,
                              const Evaluate& evaluate);

/// How a node is written.
struct Call {
  /// Statements, in which "$i0" stands for its first operand, "$o0" for its first result, and "$$"
  /// for a dollar.
  std::string code;
  /// The positions of the operands that it changes in place.
  std::vector<size_t> writes;
  /// Module-level source that it needs, such as an import or the function of a subgraph.
  Strings definitions;
  ControlFlow flow;
};

/// How a module holds a constant. Compilers treat them differently.
enum class Holder : uint8_t { Buffer, Parameter, Attribute };

struct Trace {
  struct Variable {
    std::string name;
    /// Variables that share memory have the same number.
    size_t storage = 0;
    std::optional<Tensor> constant;
    Holder holder = Holder::Buffer;
  };

  /// Indexed by `ValueId`. One that is changed in place is listed once.
  std::vector<Variable> variables;
  /// In the order in which they run, with a call for each.
  std::vector<Node> nodes;
  std::vector<Call> calls;
  std::vector<Input> inputs;
  std::vector<ValueId> outputs;
  /// Where the user's model lives.
  std::string device = "cpu";
  /// If set, the source that stands for the untouched model, with the same inputs and outputs.
  std::string whole_source;
  Strings notes;
};

/// Turns writes in place into data flow, so that the graph can be cut anywhere.
///
/// A write gives a new value to every variable in that memory which is read later. These become
/// further results of the writing node, and the views through which the write reaches them become
/// its companions. An input that is written to becomes an output as well.
void version_writes(Trace& trace);

/// Writes cuts as a Python file that defines `Model`, a module whose `forward` takes the program's
/// inputs and returns a tuple of its outputs; `DYNAMIC`, the dynamic axes of each input; and
/// `DEVICE`. Its constants go to `weights`, in the same folder.
Program write_program(const Trace& trace, const Graph& graph, std::span<const Cut> cuts,
                      const fs::path& path, TensorFile& weights, bool anonymous);

std::shared_ptr<const Model> make_model(Trace trace);

/// Only Python can trace a model. Without its `tracer`, the front end refuses every model.
Frontend frontend(Frontend::Loader tracer = {});

} // namespace culpa::pytorch
