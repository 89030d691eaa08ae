// The interface of a compiler or runtime: compile, run any number of times, release.
#pragma once

#include <exception>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "culpa/backend/spec.h"
#include "culpa/graph/model.h"
#include "culpa/support/text.h"

namespace culpa {

/// A back end gave no result. This is a finding about the program, unlike an `Error`.
struct Fault : std::exception {
  enum class Phase : uint8_t { Compile, Run };
  enum class Cause : uint8_t {
    Exception,
    Crash,
    Timeout,
    Memory,
    /// A back end that only judges called the program bad, or could not tell.
    Rejected,
    Skipped,
  };

  Fault(Phase in_phase, Cause by_cause, std::string text, bool unsupported = false)
      : phase(in_phase), cause(by_cause), message(std::move(text)), is_unsupported(unsupported) {}
  const char* what() const noexcept override { return message.c_str(); }

  Phase phase;
  Cause cause;
  std::string message;
  /// The back end knows this exception to mean that it lacks an op, rather than that it broke.
  bool is_unsupported;
};

/// What a back end may spend on one program. Zero is no limit.
struct Budget {
  double compile_seconds = 0;
  double run_seconds = 0;
  size_t memory_bytes = 0;
};

struct BackendInfo {
  Spec spec;
  /// Those of the spec's options that its class takes.
  Spec::Options options;
  std::string version;
  /// Tells apart builds that carry one version number.
  std::string build;
  /// The format that it computes floats in, where that may be narrower than the model's.
  std::optional<DType> precision;
  /// It returns no results, but takes the expected ones after its inputs, and throws if it objects.
  bool judges = false;
  /// It is a user's own tool or plug-in, which may change without a new version number. It
  /// is given programs that stand alone.
  bool is_external = false;
  /// It starts a program of the user's for every run.
  bool is_command = false;
  /// What it compiles in a `Library` is kept on disk; and several members take one compile.
  bool keeps_builds = false;
  bool batches = false;
  /// It compiles a weight as it does an input, so repeated layers can share one compile.
  bool feeds_weights = false;
  /// If it takes a model only through an exporter: the exporter, and the format that it writes.
  std::string exporter;
  std::string exports_to;
  /// It hands only some ops to an accelerator, and can say which.
  bool delegates = false;
  /// If it converts a model and then has an accelerator run that: the same with no accelerator.
  std::optional<Spec> unaccelerated;
  /// The same, computing in a wider format, if it can.
  std::optional<Spec> wider;
  /// Code by which its own users get these options.
  std::string code;
  /// Options under which it optimises less, mildest first.
  std::vector<Spec> fallback_options;
  /// Python that defines `Backend`, for a reproducer.
  std::string source;
  /// Its framework's own calls, for a plainer one: JSON of the `PlainCalls` that Python defines.
  std::string plain_calls = "{}";
  /// The packages whose versions a bug report gives.
  Strings packages;
  /// The absolute path of its file, if the spec names it by a path.
  std::filesystem::path file;
  /// If not empty, what a sentence calls it in place of its name and version.
  std::string title;
};

/// One for each of the program's outputs; unset for what is not a tensor.
using Results = std::vector<std::optional<Tensor>>;

/// Throws `Fault` unless there are `count` of them.
void require_results(const Results& results, size_t count);

class Executable {
public:
  virtual ~Executable() = default;
  /// Throws `Fault`, after which the executable is spent.
  virtual Results run(std::span<const Tensor> inputs) = 0;
};

/// Many small programs in one process. Its methods throw `Fault`, after which it is spent unless
/// the cause is an exception.
class Library {
public:
  struct Member {
    Program program;
    /// Where its build is kept.
    std::filesystem::path build;
  };

  virtual ~Library() = default;
  virtual void build(std::span<const Member> members) = 0;
  /// Requires that the member has been built, here or in another process.
  virtual Results run(const Member& member, std::span<const Tensor> inputs) = 0;
};

/// What a back end can be asked about a program. For all but the last, it must know the format's
/// specification.
enum class Question : uint8_t {
  /// Which rule it breaks.
  ValidModel,
  /// The same, whatever shapes it declares for its results.
  ValidNodes,
  /// What is left open about its results on its examples.
  OpenResults,
  /// Which ops its accelerator leaves to the CPU: a line for each, with its position and a reason.
  LeftOut,
};

/// Every method may be called from several threads at once.
class Backend {
public:
  virtual ~Backend() = default;

  /// Throws `Error` if the back end is not installed, or refuses its options.
  virtual const BackendInfo& info() = 0;
  /// What it has had to do to programs so far, which the user should know.
  virtual Strings notes() { return {}; }
  /// Where the programs so far have run, as in "cuda:0 (NVIDIA H200)". Empty if it does not say.
  virtual std::string device() { return {}; }
  /// Throws `Error` if all programs so far have run on another device than was asked for. That some
  /// do is normal, since an accelerator leaves the ops that it lacks to the CPU.
  virtual void require_own_device() {}

private:
  // Everything else is asked through a runner, which supplies the budget and describes these.
  friend class Runner;
  virtual std::unique_ptr<Executable> compile(const Program& program, const Budget& budget) = 0;
  virtual std::unique_ptr<Library> open_library(const Budget& /*budget*/) { return nullptr; }
  virtual Strings passes(const Program& /*program*/, const Budget& /*budget*/) { return {}; }
  virtual std::string review(const Program& /*program*/, Question /*question*/,
                             const Budget& /*budget*/) {
    return "";
  }
};

/// How far a back end is to be trusted, most first.
enum class TrustLevel : uint8_t {
  /// What it computes is what the model means.
  Definitive,
  /// It computes each op by its specified formula, with no thought of speed.
  Specification,
  /// It runs each op as written, so it shares no bug with an optimiser.
  Plain,
  Optimising,
};

/// A back end that can give a second opinion. It may not be installed.
struct Oracle {
  Spec spec;
  TrustLevel trust = TrustLevel::Optimising;
};

/// How a script ended, and what it printed.
struct ScriptExit {
  int code = 0;
  std::string output;
};

/// The back ends within reach.
class Backends {
public:
  virtual ~Backends() = default;

  /// Starts the back end without waiting for it. Throws `Error` for an unknown name.
  virtual std::shared_ptr<Backend> open(const Spec& spec, const std::string& format) = 0;
  /// The default reference first, then the other built-in ones by speed, then any opened plug-ins.
  virtual std::vector<Oracle> oracles(const std::string& format) const = 0;
  /// The reference for a user who names none. It may take options from the target, such as a
  /// device.
  virtual Spec default_reference(const Spec& /*target*/, const std::string& format) const {
    return oracles(format).front().spec;
  }
  /// The oracles among installed plug-ins that `oracles` lacks. Finding them takes a process, so
  /// this is for when the others have run out.
  virtual std::vector<Oracle> installed_oracles(const std::string& /*format*/) { return {}; }

  // These two work in the interpreter of the back end `spec`, and throw `Error` if there is none.

  /// Has Python's `_reproducer` draft scripts. The plan and the answer are JSON.
  virtual std::string draft_scripts(const Spec& spec, const std::string& plan);
  /// Runs a script as its user would, in a new process. Throws `Error` if it takes too long.
  virtual ScriptExit run_script(const Spec& spec, const std::filesystem::path& script,
                                double seconds);
};

} // namespace culpa
