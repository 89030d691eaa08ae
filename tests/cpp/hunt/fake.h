// A front end and back ends that live in the test's process, and in which bugs can be planted.
#pragma once

#include <atomic>
#include <map>

#include "culpa/backend/backend.h"

namespace culpa::fake {

/// Each op scales and shifts the mean of its operands, so an error neither fades nor explodes.
/// But "Chaos" makes a large error of the least, "Fade" keeps a third of one, and "Forget" gives a
/// constant.
struct Step {
  std::string op;
  /// Value 0 is the model's input, and value `k + 1` is the result of node `k`.
  std::vector<ValueId> operands;
};

/// Nodes in a row that go round Add, Sub, Mul and Div, but for those in `ops`.
std::vector<Step> chain(size_t length, const std::map<NodeId, std::string>& ops = {});

/// Node `k` is named "n<k>". Every result that no node reads is an output.
std::shared_ptr<const Model> make_model(const std::vector<Step>& steps);

struct Bug {
  /// `Stale` gives the result of the program's first call for ever.
  enum class Effect : uint8_t { WrongValue, Nan, WrongShape, Fault, Stale };
  enum class When : uint8_t { Always, SecondCall, OneCallInThree, OneCompileInThree, FirstCompile };

  /// It shows in a piece that holds all of these, and spoils the result of the last.
  NodeSet nodes;
  Effect effect = Effect::WrongValue;
  std::optional<Fault> fault;
  When when = When::Always;
  /// It is gone if the result of any node but the last is exposed.
  bool needs_fusion = false;
  /// If set, it is gone under `disable=<pass>` and under `opt=none`.
  std::string pass;
};

Bug wrong_value(NodeSet nodes);
Bug bad_fusion(NodeId first, size_t length, std::string pass = "");
Bug fault(NodeSet nodes, Fault::Phase phase, Fault::Cause cause, std::string message);
Bug crash(NodeSet nodes, std::string message = "killed by SIGSEGV");

/// How one library behaves, under any options.
struct FakeLibrary {
  std::vector<Bug> bugs;
  /// It rounds every result to this format.
  DType precision = DType::Float32;
  bool declares_precision = false;
  /// It adds this many units in the last place to every result.
  float drift = 0;
  /// A perturbation changes a shape, so that the run fails.
  bool has_fragile_shapes = false;
  /// It is interrupted in every compile after so many.
  size_t compile_limit = std::numeric_limits<size_t>::max();
  /// Where it says that it ran.
  std::string device;
  /// If set, it is like a device that holds one program at a time.
  std::shared_ptr<std::atomic<int>> programs_loaded;
};

/// The oracles are "reference", "witness" and "arbiter". Only those in `libraries` are
/// installed.
class Libraries : public Backends {
public:
  std::shared_ptr<Backend> open(const Spec& spec, const std::string& format) override;
  std::vector<Oracle> oracles(const std::string& format) const override;

  std::map<std::string, FakeLibrary> libraries = {
      {"reference", {}}, {"target", {}}, {"witness", {}}};
  /// Decides when flaky bugs show.
  uint64_t seed = 0;
};

} // namespace culpa::fake
