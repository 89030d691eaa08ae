#include "golden.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "convert.h"
#include "culpa/golden/host.h"
#include "culpa/golden/runtime.h"
#include "open_ops.h"
#include "tensor.h"
#include "watch.h"

namespace culpa::golden {
namespace {

template <typename Enum>
std::vector<Enum> parse_all(const Strings& words, Enum last, std::string_view what) {
  Strings known;
  for (uint8_t code = 0; code <= static_cast<uint8_t>(last); ++code)
    known.emplace_back(name_of(Enum{code}));
  std::vector<Enum> parsed;
  for (const std::string& word : words) {
    const auto found = std::ranges::find(known, word);
    if (found == known.end())
      throw Error("{} has '{}'; expected some of {}", what, word, list_in_words(known));
    parsed.push_back(static_cast<Enum>(found - known.begin()));
  }
  return parsed;
}

/// From a `culpa._golden.adapter.Adapter`, which outlives the result.
Test read_test(nb::handle adapter) {
  Test test{.name = field<std::string>(adapter, "name"),
            .kernel = read_kernel(adapter.attr("kernel")),
            .rtol = field<Limit>(adapter, "rtol"),
            .atol = field<Limit>(adapter, "atol"),
            .precision = precision_named(field<std::string>(adapter, "precision")),
            .dynamic_inputs = field<DynamicAxes>(adapter, "dynamic_inputs"),
            .dynamic_outputs = field<DynamicAxes>(adapter, "dynamic_outputs"),
            .layouts = parse_all(field<Strings>(adapter, "layouts"), Layout::Contiguous, "layouts"),
            .values = parse_all(field<Strings>(adapter, "values"), Values::Offset, "values"),
            .zeroed_outputs = field<bool>(adapter, "zeroed_outputs"),
            .backward = field<bool>(adapter, "backward")};
  for (const nb::handle size : adapter.attr("sizes"))
    test.sizes.push_back({nb::cast<std::string>(size[0]), nb::cast<int64_t>(size[1]),
                          nb::cast<Shape>(size[2]), nb::cast<int64_t>(size[3]),
                          nb::cast<int64_t>(size[4])});
  const nb::handle functions = adapter.attr("functions");
  test.inputs = [functions](Point& point) {
    return with_gil([&] {
      const nb::object made = functions.attr("make_inputs")(to_python(point));
      const auto attachment = nb::cast<nb::bytes>(made[1]);
      point.attachment.assign(attachment.c_str(), attachment.size());
      return to_tensors(made[0]);
    });
  };
  test.golden = [functions](const Tensors& inputs, const Point& point) {
    return with_gil([&] {
      nb::list arrays;
      for (const Tensor& input : inputs)
        arrays.append(to_numpy(input));
      return to_tensors(functions.attr("run_golden")(arrays, to_python(point)));
    });
  };
  test.labels = [functions](const Point& point) {
    return with_gil([&] { return nb::cast<Strings>(functions.attr("labels")(to_python(point))); });
  };
  return test;
}

/// Through `os.fork`, so that the interpreter and its libraries run their handlers for a fork.
pid_t fork_interpreter() {
  return with_gil(
      [] { return nb::cast<pid_t>(nb::module_::import_("culpa._golden.fork").attr("fork")()); });
}

void check_signals() {
  with_gil([] {
    if (PyErr_CheckSignals() != 0)
      throw nb::python_error();
  });
}

template <typename Work>
auto without_gil(Work work) {
  try {
    const nb::gil_scoped_release release;
    return work();
  } catch (const Cancelled&) {
    throw nb::python_error();
  }
}

auto check_test(nb::handle adapter, const nb::dict& settings) {
  const Test test = read_test(adapter);
  const Options options{.mode = Mode{get<uint8_t>(settings, "mode")},
                        .device = get<std::string>(settings, "device"),
                        .seed = get<std::optional<uint64_t>>(settings, "seed"),
                        .point = get<std::string>(settings, "point"),
                        .isolate = get<bool>(settings, "isolate"),
                        .timeout = get<double>(settings, "timeout"),
                        .out = get<std::optional<fs::path>>(settings, "out").value_or("")};
  return without_gil([&] {
    return renderings(check(test, options, {fork_interpreter, check_signals, intercept_torch}));
  });
}

Strings point_ids(nb::handle adapter) {
  const Test test = read_test(adapter);
  Strings ids;
  for (const Point& point : without_gil([&] { return sweep(test); }))
    ids.push_back(point.id());
  return ids;
}

nb::object fenced_bytes(size_t size) {
  using Owner = std::shared_ptr<Storage>;
  const Owner storage = fenced_storage(size);
  const nb::capsule owner(new Owner(storage),
                          [](void* held) noexcept { delete static_cast<Owner*>(held); });
  return nb::ndarray<nb::numpy, uint8_t>(storage->mutable_data(), {size}, owner).cast();
}

} // namespace

nb::object to_python(const Point& point) {
  nb::list sizes;
  for (const auto& [name, value, tile] : point.sizes)
    sizes.append(std::tuple(name, value, tile));
  return nb::module_::import_("culpa._golden.records")
      .attr("Point")(sizes, point.seed, nb::bytes(point.attachment.data(), point.attachment.size()),
                     point.backward);
}

void bind(nb::module_& module) {
  module.def("check_golden", check_test);
  module.def("golden_points", point_ids);
  module.def("fenced_bytes", fenced_bytes);
}

} // namespace culpa::golden
