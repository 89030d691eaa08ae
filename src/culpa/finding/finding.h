// Findings and reports, as plain data.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "culpa/support/text.h"

namespace culpa {

enum class Verdict : uint8_t { Pass, Fail, Inconclusive };

enum class Kind : uint8_t {
  WrongValue,
  Nan,
  WrongShape,
  Precision,
  Crash,
  Timeout,
  Memory,
  CompileError,
  Unsupported,
  Overrun,
  Unwritten,
  Aliasing,
};

enum class Blame : uint8_t { Target, Reference, Exporter, Unclear };

/// The spellings of the report format.
std::string_view name_of(Verdict verdict);
std::string_view name_of(Kind kind);
std::string_view name_of(Blame blame);

struct BackendRecord {
  std::string name;
  std::string version;
  std::string spec;
  /// The format that it says it computes in, if it says.
  std::string precision;
  /// What sentences call it in place of its name and version, as in "the command". Usually empty.
  std::string title;
  /// Where it ran, if it says.
  std::string device;
};

struct NodeRecord {
  std::string name;
  std::string op;
  std::string attributes;
  std::string source;
  /// Its place in the model's file.
  size_t position = 0;
  /// As in "float32[2, 3]".
  Strings inputs;
  Strings outputs;
  /// The path of the PyTorch module that it is in, as in "model.layers.3.mlp".
  std::string module;
};

struct ElementRecord {
  std::vector<int64_t> index;
  std::string expected;
  std::string actual;
};

/// A result's errors, small enough to draw.
struct Picture {
  /// The tensor is seen as a matrix, whose columns are its last axis that is longer than one.
  int64_t height = 0;
  int64_t width = 0;
  /// For each cell of a coarser grid, row by row, the largest absolute error in it. It is infinite
  /// where NaN or infinity disagree.
  size_t rows = 0;
  size_t columns = 0;
  std::vector<double> errors;
  /// Expected and actual values of some elements, the worst among them.
  std::vector<std::pair<double, double>> pairs;
};

/// Guilty nodes among their neighbours, in topological order.
struct Sketch {
  struct Box {
    std::string name;
    std::string op;
    bool is_guilty = false;
  };

  std::vector<Box> boxes;
  /// Positions in `boxes`: from a producer to a consumer.
  std::vector<std::pair<size_t, size_t>> edges;
};

/// How one result differs from the expected one.
struct Mismatch {
  std::string value;
  /// As in "float32[2, 3]". If these differ, the other fields are empty.
  std::string expected_type;
  std::string actual_type;
  int64_t elements = 0;
  int64_t mismatches = 0;
  int64_t non_finite_disagreements = 0;
  double max_absolute_error = 0;
  double relative_rms_error = 0;
  /// Error over noise, and the limits on it. Where there is no noise, the limit is on `worst`
  /// alone.
  double rms_score = 0;
  double worst_score = 0;
  double rms_limit = 0;
  double worst_limit = 0;
  std::vector<ElementRecord> worst;
  Picture picture;
  /// Set if the whole result is the expected one times this, by more than rounding explains.
  std::optional<double> common_factor;
};

/// How often a failure showed, when it did not always.
struct Flakiness {
  size_t failures = 0;
  size_t attempts = 0;
};

/// One point of a golden test's sweep.
struct PointRecord {
  std::string id;
  uint64_t seed = 0;
  std::vector<std::pair<std::string, int64_t>> sizes;
  /// As in "float32[2, 3]".
  Strings inputs;
  /// What is wrong there, in a line.
  std::string failure;
  /// The id in words, as in "n=3 in tiles of 64, and whole numbers as inputs".
  std::string description;
};

/// The place in a script's run at which compiling first makes a difference.
struct EventRecord {
  /// As in "call 3 of Net".
  std::string title;
  /// The script's line.
  std::string source;
  /// "forward" or "backward". Empty if it is in neither.
  std::string direction;
};

/// A group of nodes that fails when it is run by itself. In a script there may be no nodes, as for
/// a bug in a guard or a cache.
struct Finding {
  Kind kind = Kind::WrongValue;
  Blame blame = Blame::Unclear;
  std::vector<NodeRecord> nodes;
  /// What the nodes are: for a hook, "op" or "kernel".
  std::string unit = "node";
  /// The nodes in whose bodies they lie, outermost first.
  Strings within;
  /// Repeats of one bug share a number.
  size_t group = 0;
  /// The back end's own words, if it gave no result.
  std::string message;
  std::optional<Mismatch> mismatch;
  std::optional<Flakiness> flaky;
  /// The call that fails, counted from 1.
  size_t call = 1;
  /// Switching off any one of these removes the bug. Each is the NAME of an optimisation, or a
  /// setting KEY=VALUE that switches one off.
  Strings passes;
  /// The oracle whose second opinion settled the blame.
  std::string witness;
  /// The name of its folder, and a command that runs it.
  std::string reproducer;
  std::string command;
  /// Whether that command failed as the culprit does, if culpa could run it.
  std::optional<bool> reproduces;
  /// Set if anonymity was asked for: whether the folder holds none of the user's names and data.
  std::optional<bool> anonymous;
  /// Where a golden test failed, and the simplest point found that fails in the same way.
  std::optional<PointRecord> point;
  std::optional<PointRecord> smallest;
  Strings notes;
  Sketch sketch;
  /// In a folder of models, the one that it is in.
  std::string model;

  std::optional<EventRecord> event;
  /// The first of PyTorch's own back ends that shows the bug.
  std::string stage;
  /// The fewest calls of a script that show it, if the others run in eager.
  std::vector<size_t> calls;

  /// The nodes that do the same job in the reference model, if there is one.
  std::vector<NodeRecord> counterpart;
  Sketch counterpart_sketch;

  /// Whether there is a command to show the bug, which has not been seen to pass.
  bool offers_command() const { return !command.empty() && reproduces != false; }
};

struct Unchecked {
  /// A node or an output, or empty for the run as a whole.
  std::string name;
  std::string reason;

  bool operator==(const Unchecked&) const = default;
};

/// How one node fared, or all calls of one op or kernel.
struct Row {
  struct Measure {
    /// "pass", "suspect", "fail" or "unchecked"; or "measured", where there is no limit.
    std::string verdict;
    double rms_score = 0;
    double worst_score = 0;
    double relative_rms_error = 0;
  };

  struct Tally {
    size_t calls = 0;
    size_t checked = 0;
    size_t failed = 0;
    /// How many calls went unchecked, for each reason.
    std::map<std::string, size_t, std::less<>> reasons;
    double max_absolute_error = 0;
    /// What the checked calls took on the target.
    double seconds = 0;
  };

  std::string name;
  std::string op;
  /// Alone, on the reference's inputs.
  Measure local;
  /// In its place, with the error of all before it.
  Measure accumulated;
  /// Set by a hook.
  std::optional<Tally> tally;
};

/// One call of a running program.
struct CallRecord {
  size_t number = 0;
  std::string name;
  std::string source;
  /// "target", or "reference" if the trusted side did the same.
  std::string side;
};

/// What only a hook reports.
struct WatchRecord {
  struct Step {
    CallRecord call;
    double relative_rms_error = 0;
  };

  std::string unit = "kernel";
  size_t calls = 0;
  size_t checked = 0;
  size_t failed = 0;
  /// Whether all that was asked was to compile, and that went well.
  bool only_compiled = false;
  /// The first calls to make one from inputs that had none.
  std::optional<CallRecord> first_nan;
  std::optional<CallRecord> first_infinity;
  /// The calls after which the accumulated error had at least doubled.
  std::vector<Step> growth;
  bool shows_times = false;
  /// Why a whole graph could not be compared, if one could not.
  std::string unseen;
};

/// What only the hunt of a script reports.
struct ScriptRecord {
  /// What was compared, and how many graphs Dynamo captured for that.
  size_t calls = 0;
  size_t backward_passes = 0;
  size_t graphs = 0;
  /// How often the script was run.
  size_t runs = 0;
};

/// What only a comparison of saved tensors reports.
struct DiffRecord {
  size_t compared = 0;
  /// Names that only the expected side has, and that only the actual side has.
  Strings missing;
  Strings extra;
  /// The expected and the actual name of each pair that was matched by its values.
  std::vector<std::pair<std::string, std::string>> renamed;
  /// With no model: the tensors that differ after the first, which may only inherit its error.
  std::vector<Finding> downstream;
};

/// What only the comparison of two implementations reports.
struct AlignmentRecord {
  /// The nodes that depend on the inputs, and those of them whose result the other model has too.
  struct Coverage {
    size_t nodes = 0;
    size_t matched = 0;
  };

  std::string reference_model;
  /// Of the model under trial, and of the reference model.
  std::array<Coverage, 2> coverage;
};

/// What only the check of a converted model reports.
struct ConversionRecord {
  std::string source;
  /// Positions in the report's rows, by the error that each node adds by itself, largest first.
  std::vector<size_t> ranking;
  /// The node's name. Empty if nothing overflows.
  std::string first_overflow;
  /// With these nodes in float32, the whole model was run and passed.
  std::optional<Strings> keep_in_float32;
};

/// How one of a folder's models fared.
struct ModelRecord {
  std::string name;
  /// Unset if the job could not be done.
  std::optional<Verdict> verdict;
  std::string summary;
  bool healed = false;
};

/// A change under which the whole model was run, and passed.
struct Workaround {
  std::string summary;
  /// The back end's options, in culpa's spelling and in its own.
  std::string spec;
  std::string code;
  /// The name of a patched copy of the model, if that is the workaround.
  std::string model;
};

struct Report {
  static constexpr int kFormat = 1;

  Verdict verdict = Verdict::Inconclusive;
  std::string model;
  size_t node_count = 0;
  BackendRecord target;
  BackendRecord reference;
  /// How the untouched model failed: in the back end's words, or at an output.
  std::string failure;
  std::optional<Mismatch> mismatch;

  std::vector<Finding> culprits;
  /// Findings that do not fail the model.
  std::vector<Finding> suspects;
  /// Culprits that the baseline has too.
  std::vector<Finding> known;
  std::vector<Unchecked> unchecked;
  std::vector<Row> rows;
  std::optional<Workaround> workaround;
  std::optional<WatchRecord> watch;
  std::optional<ScriptRecord> script;
  std::vector<ModelRecord> models;
  std::optional<DiffRecord> diff;
  std::optional<ConversionRecord> conversion;
  std::optional<AlignmentRecord> alignment;
  Strings notes;

  /// Whether the model is right once the culprits' values are replaced by the reference's.
  bool healed = false;
  /// Whether the back ends ran in processes of their own.
  bool isolated = true;
  /// Whether culprits were looked for.
  bool searched = false;
  /// Why the job stopped early, if it did.
  std::string stopped;
  size_t compiles = 0;
  size_t total_compiles = 0;
  size_t cached_compiles = 0;
  double seconds = 0;

  // With the culprits and `stopped`, these decide the verdict.
  /// Something fails that no culprit accounts for.
  bool has_unexplained_failure = false;
  /// Apart from what fails, enough was checked for a pass.
  bool has_enough_evidence = false;

  /// The smallest error that the least closely checked float result could not have had and passed,
  /// as a share of its size. Zero if none was compared, or if all had to be exact.
  double sensitivity = 0;
};

/// What all of a hook's checked calls took on the target.
double seconds_in_calls(const Report& report);

/// Adds the report on one more part of a job: a graph of a model, or a model of a folder. The
/// verdict becomes that of the whole.
void merge(Report& all, Report part);

} // namespace culpa
