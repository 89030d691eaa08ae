#include <csignal>

#include <gtest/gtest-spi.h>

#include "culpa/golden/gtest.h"

namespace culpa::golden {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;

void copy_bytes(Launch& on) {
  std::copy_n(on.inputs[0].data<char>(),
              (element_count(on.inputs[0].shape) * bit_width(on.inputs[0].dtype) + 7) / 8,
              on.outputs[0].data<char>());
}

Test copying(Kernel kernel, DType dtype = DType::Float32) {
  return {.sizes = {{"n", 32, {8}}},
          .inputs = [=](Point& p) { return Tensors{p.random(dtype, {p["n"]})}; },
          .golden = [](const Tensors& in, const Point&) { return in; },
          .kernel = std::move(kernel)};
}

Kind kind_of(const Report& report) { return report.culprits.at(0).kind; }

TEST(Golden, TakesEveryFormat) {
  for (const DType dtype : all_dtypes()) {
    SCOPED_TRACE(name_of(dtype));
    expect_golden(copying(host(copy_bytes), dtype));
    EXPECT_EQ(kind_of(check(copying(host([](Launch&) {}), dtype))), Kind::Unwritten);
  }
}

TEST(Golden, SurvivesWhatAKernelDoes) {
  const auto fate = [](Launcher kernel) {
    const Report report = check(copying(host(std::move(kernel))), {.timeout = 0.5});
    return std::pair(kind_of(report), report.culprits[0].message);
  };
  using testing::Pair;
  EXPECT_THAT(fate([](Launch&) { std::abort(); }), Pair(Kind::Crash, HasSubstr("SIGABRT")));
  EXPECT_THAT(fate([](Launch&) { std::_Exit(0); }), Pair(Kind::Crash, HasSubstr("exited with 0")));
  EXPECT_THAT(fate([](Launch&) { throw std::range_error("no"); }), Pair(Kind::Crash, "no"));
  EXPECT_THAT(fate([](Launch&) { ::pause(); }), Pair(Kind::Timeout, HasSubstr("0.5 s")));
  EXPECT_THAT(fate([](Launch& on) { on.outputs[0].data<float>()[-2] = 0; }),
              Pair(Kind::Overrun, HasSubstr("1 element before the start of output 0")));
}

TEST(Golden, DistrustsAGoldenThatMisreadsDoubles) {
  golden::Test test = copying(host([](Launch& on) {
    std::transform(on.inputs[0].data<float>(), on.inputs[0].data<float>() + on.point["n"],
                   on.outputs[0].data<float>(), [](float x) { return 1.01F * x; });
  }));
  test.golden = [](const Tensors& in, const Point&) {
    return Tensors{{in[0].storage(), 0, DType::Float32, in[0].shape()}};
  };
  EXPECT_EQ(kind_of(check(test, {.point = "n=32"})), Kind::WrongValue);
}

/// Writes down what is done to it.
class Logged final : public Device {
public:
  explicit Logged(std::string& log) : log_(log) { log_ += "open "; }
  Logged(const Logged&) = delete;
  Logged& operator=(const Logged&) = delete;
  ~Logged() override { log_ += "close"; }

  std::string description() const override { return "a log"; }
  Memory allocate(size_t size) override { return note("+").allocate(size); }
  void release(Memory memory) noexcept override { note("-").release(memory); }
  void upload(Memory to, std::span<const std::byte> from) override { host_->upload(to, from); }
  void download(std::span<std::byte> to, Memory from) override { note("<").download(to, from); }
  void synchronize() override { note("wait "); }

private:
  Device& note(std::string_view word) {
    log_ += word;
    return *host_;
  }

  std::string& log_;
  std::unique_ptr<Device> host_ = host_platform().open(0);
};

std::string life_cycle(Mode mode, const Launcher& launcher) {
  std::string log;
  const Kernel kernel{{"logged", [&](int) { return std::make_unique<Logged>(log); }},
                      [&](const Launch&) { return log += "compile ", launcher; }};
  check(copying(kernel), {.mode = mode, .point = "n=8", .isolate = false});
  return log;
}

TEST(Golden, KeepsTheLifeCycleOfEachMode) {
  EXPECT_EQ(life_cycle(Mode::CompileOnly, copy_bytes), "compile ");
  EXPECT_EQ(life_cycle(Mode::AheadOfTime, copy_bytes), "compile open ++wait <<--++wait <<--close");
  EXPECT_EQ(life_cycle(Mode::JustInTime, copy_bytes), "open ++compile wait <<--++wait <<--close");
  EXPECT_THAT(life_cycle(Mode::AheadOfTime, [](Launch&) { throw Error("no"); }),
              testing::MatchesRegex("(compile open \\+\\+--close)+"));
}

TEST(Golden, SaysWhenItCannotIsolate) {
  Kernel kernel = host(copy_bytes);
  kernel.platform.survives_fork = [] { return false; };
  const Report report = check(copying(kernel));
  EXPECT_FALSE(report.isolated);
  EXPECT_THAT(report.notes, Contains(HasSubstr("own process")));
}

TEST(Golden, RunsOpenCl) {
  expect_golden(copying(opencl({.text = R"(
    kernel void copy(global const float* x, global float* y, int n) {
      if (get_global_id(0) < n && get_local_size(0) == TILE_N)
        y[get_global_id(0)] = x[get_global_id(0)];
    })",
                                .entry = "copy",
                                .grid = [](const Launch& on) {
                                  return Grid::covering({on.point["n"]}, {on.point.tile("n")});
                                }})));
}

TEST(Golden, FailsTheRunningTest) {
  EXPECT_NONFATAL_FAILURE(expect_golden(copying(host([](Launch&) {}))), "leaves results unwritten");
}

TEST(Matchers, CompareTensors) {
  const Tensor one = make_tensor(DType::Float32, {2}, {1, NAN});
  const Tensor near = make_tensor(DType::Float32, {2}, {1.000001, NAN});
  EXPECT_THAT(one, is_equal_to(one));
  EXPECT_THAT(near, Not(is_equal_to(one)));
  EXPECT_THAT(near, is_close_to(one));
  EXPECT_THAT(cast(one, DType::Float64), Not(is_close_to(one)));
  EXPECT_THAT(one, has_type(DType::Float32, {2}));
  EXPECT_THAT(one, Not(has_type(DType::Float32, {2, 1})));
  EXPECT_NONFATAL_FAILURE(EXPECT_THAT(near, is_equal_to(one)), "at [0]: got 1.000001, expected 1");
}

} // namespace
} // namespace culpa::golden
