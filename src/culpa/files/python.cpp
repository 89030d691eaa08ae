// What only Python can read. python/culpa/_worker/files.py is the other end.
#include <algorithm>
#include <cstdlib>

#include "culpa/backend/sources.h"
#include "culpa/files/formats.h"
#include "culpa/files/json.h"
#include "culpa/support/append.h"
#include "culpa/support/scratch.h"
#include "culpa/support/subprocess.h"
#include "culpa/tensor/gather.h"

namespace culpa {
namespace {

NamedTensor view_place(const JsonValue& place, const std::shared_ptr<Storage>& data) {
  const auto& name = as_string(member(place, "name"));
  const auto& format = as_string(member(place, "dtype"));
  const std::optional<DType> dtype = dtype_named(format);
  if (!dtype)
    throw Error("'{}' has the dtype {}, for which culpa has no format", printable(name), format);
  return {name, view_items(data, member(place, "offset").get<size_t>(), *dtype,
                           as_integers(member(place, "shape")))};
}

std::vector<Sample> ask_python(const Strings& request, const ReadOptions& options) {
  const char* chosen = std::getenv("CULPA_PYTHON");
  const std::string python = chosen && *chosen ? chosen : options.python;
  const Scratch scratch;
  const fs::path& folder = scratch.folder();
  write_file(folder / "culpa_files.py", stand_alone_source("_worker/files.py"));
  Strings command = {python, "-B", folder / "culpa_files.py", folder};
  append(command, request);

  Subprocess child = Subprocess::spawn(command, {}, folder / "log");
  Subprocess::Limits limits;
  if (options.cancellation)
    limits.check_cancellation = [&] { options.cancellation->check(); };
  const auto [status, line] = child.receive(limits);
  child.stop();
  if (status != Subprocess::Status::Message) {
    const std::string last = child.last_line();
    throw Error("{} {}{}", python, child.exit().describe(),
                last.empty() ? "" : ": " + printable(shorten(last, 300)));
  }
  const JsonValue reply = parse_json(line);
  if (reply.contains("error"))
    throw Error("{}", printable(shorten(as_string(member(reply, "error")), 600)));

  // Borrowed, since a worker would open a mapped tensor's file, and this one is about to be
  // removed.
  const auto mapped = Storage::map(folder / "data");
  const auto data = Storage::borrow(mapped->data(), mapped->size(), mapped);
  std::vector<Sample> samples;
  for (const JsonValue& places : as_list(member(reply, "samples"))) {
    Sample& sample = samples.emplace_back();
    for (const JsonValue& place : as_list(places))
      sample.push_back(view_place(place, data));
  }
  return samples;
}

} // namespace

Sample load_torch_file(const fs::path& path, const std::string& name, const ReadOptions& options) {
  return ask_python({"torch", path, name}, options).at(0);
}

std::vector<Sample> run_data_loader(const fs::path& script, const std::string& function,
                                    const ReadOptions& options) {
  open_for_reading(script);
  try {
    std::vector<Sample> samples = ask_python({"loader", script, function}, options);
    std::ranges::for_each(samples, check_tensors);
    return samples;
  } catch (const Error& error) {
    throw Error("cannot load data from {}: {}", script.string(), error.what());
  }
}

} // namespace culpa
