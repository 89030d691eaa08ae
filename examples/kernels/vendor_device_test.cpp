// Adds a device whose memory the host cannot address, as an NPU's vendor would.
#include <algorithm>
#include <list>

#include <culpa/golden/gtest.h>

namespace {

using namespace culpa;
using namespace culpa::golden;

/// Stands in for a vendor's driver. Its commands run only when it is waited for.
class Npu final : public Device {
public:
  using Bank = std::vector<std::byte>;

  std::string description() const override { return "a simulated NPU"; }
  Memory allocate(size_t size) override { return &banks_.emplace_back(size); }
  void release(Memory memory) noexcept override {
    banks_.remove_if([=](const Bank& each) { return &each == memory; });
  }
  void upload(Memory to, std::span<const std::byte> from) override {
    std::ranges::copy(from, static_cast<Bank*>(to)->begin());
  }
  void download(std::span<std::byte> to, Memory from) override {
    std::ranges::copy(*static_cast<Bank*>(from), to.begin());
  }
  void synchronize() override {
    for (const std::function<void()>& command : std::exchange(queue_, {}))
      command();
  }

  void enqueue_relu(const Buffer& x, const Buffer& y) {
    queue_.emplace_back([=] {
      std::transform(floats(x), floats(x) + element_count(x.shape), floats(y),
                     [](float value) { return std::max(value, 0.0F); });
    });
  }

private:
  static float* floats(const Buffer& buffer) {
    return reinterpret_cast<float*>(static_cast<Bank*>(buffer.memory)->data() + buffer.offset);
  }

  std::list<Bank> banks_;
  std::vector<std::function<void()>> queue_;
};

Kernel npu_relu() {
  return {.platform = {"npu", [](int /*index*/) { return std::make_unique<Npu>(); }},
          .compile = [](const Launch& /*example*/) -> Launcher {
            return [](Launch& on) {
              static_cast<Npu*>(on.device)->enqueue_relu(on.inputs[0], on.outputs[0]);
            };
          }};
}

TEST(Npu, Relu) {
  expect_golden({.sizes = {{"n", 100, {16}}},
                 .inputs = [](Point& p) { return Tensors{p.random(DType::Float32, {p["n"]})}; },
                 .golden =
                     [](const Tensors& in, const Point&) {
                       std::vector<double> y = to_doubles(in[0]);
                       for (double& value : y)
                         value = std::max(value, 0.0);
                       return Tensors{make_tensor(in[0].dtype(), in[0].shape(), y)};
                     },
                 .kernel = npu_relu()});
}

} // namespace
