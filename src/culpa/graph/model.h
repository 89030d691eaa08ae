// The interface that a front end implements.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "culpa/graph/cut.h"

namespace culpa {

/// A file that a back end can compile.
struct Program {
  std::filesystem::path file;
  /// For several cuts, each cut's inputs and then its perturbations, one cut after another.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  /// One for each input, where the format's compilers work from examples.
  std::vector<Tensor> examples;
  /// Keeps a temporary file alive.
  std::shared_ptr<const void> owner;
  /// The files of weights that it may refer to. One that is not there is not needed.
  std::vector<std::filesystem::path> attachments;
};

/// Has the program's file removed once its last copy is gone.
inline Program temporary(Program program) {
  program.owner = std::shared_ptr<const void>(nullptr, [file = program.file](const void*) {
    std::error_code ignored;
    std::filesystem::remove(file, ignored);
  });
  return program;
}

struct WriteOptions {
  /// Share no file with other programs, so that it can be copied elsewhere.
  bool stand_alone = false;
  /// Keep none of the user's names, documentation or metadata.
  bool anonymous = false;
};

class Model;

/// One set of inputs, by name.
using Sample = NamedTensors;

/// The nodes inside a node, as a model of their own, and the inputs that they were run on.
struct Body {
  std::shared_ptr<const Model> model;
  std::vector<Sample> samples;
  /// False for a branch that was not taken.
  bool did_run = true;
};

/// Runs a whole model on the reference. Unset if that fails, or if an output is no tensor.
using Evaluate = std::function<std::optional<std::vector<Tensor>>(const Model&, const Sample&)>;

/// A user's model. Every method may be called from several threads at once.
class Model {
public:
  virtual ~Model() = default;

  /// Which back ends can compile its programs, as in "onnx" or "torch".
  virtual std::string format() const = 0;
  virtual const Graph& graph() const = 0;
  /// The tensors of the graph's constant values.
  virtual const Values& constants() const = 0;
  /// Changes whenever the nodes or the weights do.
  virtual std::string fingerprint() const = 0;
  /// What the user should know about how the model was read.
  virtual std::vector<std::string> notes() const { return {}; }

  /// Lays cuts side by side in one temporary program, in which they share no value.
  virtual Program assemble(std::span<const Cut> cuts, WriteOptions options = {}) const = 0;
  /// Writes one cut into `folder`, to stand alone.
  virtual Program save(const Cut& cut, const std::filesystem::path& folder,
                       bool anonymous) const = 0;

  /// Why the values of a run break a rule of one of the ops, which a back end need not check.
  virtual std::optional<std::string> why_invalid(const Values& /*values*/) const { return {}; }
  /// Whether correct back ends may differ by more than rounding, at one of the nodes.
  virtual bool may_be_undefined(const Values& /*values*/, const NodeSet& /*nodes*/) const {
    return false;
  }

  /// A model so plain that a back end which fails on it is broken.
  virtual Body control() const = 0;

  /// The bodies of a node that has any, as far as they ran.
  virtual std::vector<Body> open(NodeId /*node*/, const Values& /*values*/,
                                 const Evaluate& /*evaluate*/) const {
    return {};
  }
};

} // namespace culpa
