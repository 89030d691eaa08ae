// Back ends that are functions in the test's own process.
#pragma once

#include <functional>
#include <map>

#include "culpa/backend/backend.h"

namespace culpa::fake {

class FunctionBackend : public Backend {
public:
  using Function = std::function<Results(const Program&, std::span<const Tensor>)>;

  FunctionBackend(const std::string& name, Function computes)
      : about{.spec = {name}, .version = "1.0"}, function(std::move(computes)) {}

  const BackendInfo& info() override { return about; }

  BackendInfo about;
  Function function;
  /// One for each compile so far.
  std::vector<Budget> budgets;

private:
  struct Compiled : Executable {
    Compiled(Program source, Function computes)
        : program(std::move(source)), function(std::move(computes)) {}
    Results run(std::span<const Tensor> inputs) override { return function(program, inputs); }

    Program program;
    Function function;
  };

  std::unique_ptr<Executable> compile(const Program& program, const Budget& budget) override {
    budgets.push_back(budget);
    return std::make_unique<Compiled>(program, function);
  }
};

class FunctionBackends : public Backends {
public:
  FunctionBackend& add(const std::string& name, FunctionBackend::Function function) {
    return *(backends_[name] = std::make_shared<FunctionBackend>(name, std::move(function)));
  }

  std::shared_ptr<Backend> open(const Spec& spec, const std::string& /*format*/) override {
    return backends_.at(spec.name);
  }
  std::vector<Oracle> oracles(const std::string& /*format*/) const override {
    return {{{"reference"}, TrustLevel::Plain}};
  }

private:
  std::map<std::string, std::shared_ptr<FunctionBackend>> backends_;
};

} // namespace culpa::fake
