// Golden tests for hand-written kernels. See docs/golden.md.
#pragma once

#include <filesystem>

#include "culpa/finding/finding.h"
#include "culpa/golden/kernel.h"
#include "culpa/tensor/elements.h"

namespace culpa::golden {

/// A parameter from which the shapes of the inputs are made.
struct Size {
  std::string name;
  int64_t value = 0;
  /// The tiles to try. The size is swept round each.
  std::vector<int64_t> tiles = {};
  /// The kernel takes only multiples of `step`, from `least` on.
  int64_t step = 1;
  int64_t least = 0;
};

enum class Mode : uint8_t {
  /// Needs no device.
  CompileOnly,
  /// Compiles before the device is opened, then runs from the host's data.
  AheadOfTime,
  /// Compiles at the launch, on buffers that are already on the device.
  JustInTime,
};

/// For each tensor, its axes that are dynamic.
using DynamicAxes = std::vector<std::vector<int64_t>>;
/// Empty for the measured noise, one for all outputs, or one for each.
using Limit = std::vector<std::optional<double>>;

struct Test {
  std::string name = "kernel";
  std::vector<Size> sizes = {};
  std::function<Tensors(Point&)> inputs;
  /// Gives the results, and so their number, shapes and dtypes. It is also called with float64 in
  /// place of every float input, and should throw if it cannot take that.
  std::function<Tensors(const Tensors& inputs, const Point&)> golden;
  Kernel kernel;

  Limit rtol = {};
  Limit atol = {};
  /// The format that the kernel computes in, if that is narrower than its tensors', as TF32 is.
  DType precision = DType::Float64;
  /// Each is empty, or has an entry for every tensor.
  DynamicAxes dynamic_inputs = {};
  DynamicAxes dynamic_outputs = {};
  /// The layouts that the kernel claims to take, besides the one that its inputs are made in.
  std::vector<Layout> layouts = {};
  std::vector<Values> values = {Values::Large, Values::Tiny, Values::SignedZeros, Values::Offset};
  /// The kernel adds to its outputs, so they start as zeros rather than poison.
  bool zeroed_outputs = false;
  /// Whether the sweep goes on to points at which `Point::backward` is set.
  bool backward = false;
  /// What the report calls each result that the golden has just given. By default they are
  /// numbered.
  std::function<std::vector<std::string>(const Point&)> labels = {};
};

struct Options {
  /// CULPA_COMPILE_ONLY=1 overrides it.
  Mode mode = Mode::AheadOfTime;
  /// As in "opencl:1". By default CULPA_DEVICE, else the first device of the kernel's platform.
  std::string device = {};
  /// By default CULPA_SEED, else 1.
  std::optional<uint64_t> seed = {};
  /// The id of the one point to run. If empty, the whole sweep is.
  std::string point = {};
  /// Whether the kernel runs in a child process, so that a crash or a hang fails only this test.
  bool isolate = true;
  /// For each compile and each launch, in seconds.
  double timeout = 60;
  /// A folder for the report.
  std::filesystem::path out = {};
};

/// The points that `check` runs, in order. Throws `Error`.
std::vector<Point> sweep(const Test& test);

/// Runs the sweep up to its first failure, which it explains and shrinks. Throws `Error` if the
/// test is malformed, or its device or compiler is missing.
Report check(const Test& test, const Options& options = {});

/// The report for a person to read.
std::string to_text(const Report& report);

} // namespace culpa::golden
