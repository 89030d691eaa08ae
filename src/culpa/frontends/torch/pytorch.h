// The PyTorch front end, without PyTorch. Python describes an exported graph once; from then on its
// pieces are written as Python source, which any version of PyTorch can run.
#pragma once

#include "culpa/graph/frontend.h"
#include "culpa/support/text.h"

namespace culpa::pytorch {

/// How a node is written.
struct Call {
  /// Statements, in which "$i0" stands for its first operand, "$o0" for its first result, and "$$"
  /// for a dollar.
  std::string code;
  /// The positions of the operands that it changes in place.
  std::vector<size_t> writes;
  /// Module-level source that it needs, such as an import or the function of a subgraph.
  Strings definitions;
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

std::shared_ptr<const Model> make_model(Trace trace);

/// Only Python can trace a model. Without its `tracer`, the front end refuses every model.
Frontend frontend(Frontend::Loader tracer = {});

} // namespace culpa::pytorch
