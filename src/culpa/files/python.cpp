// What only Python can read. python/culpa/_worker/files.py is the other end.
#include <csignal>
#include <cstring>
#include <thread>

#include <sys/wait.h>

#include "culpa/backend/process.h"
#include "culpa/backend/sources.h"
#include "culpa/files/formats.h"
#include "culpa/files/json.h"
#include "culpa/support/append.h"
#include "culpa/support/scratch.h"
#include "culpa/tensor/gather.h"

namespace culpa {
namespace {

/// A process that ends, with all that it started, when this object or culpa does.
class Child {
public:
  Child(Strings command, const fs::path& log) {
    auto [ours, theirs] = make_socket_pair();
    lifeline_ = std::move(ours);
    pid_ = spawn(std::move(command), {"ORT_DISABLE_TELEMETRY=1"}, theirs, log);
  }
  ~Child() {
    ::killpg(pid_, SIGKILL);
    while (::waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
    }
  }

  /// The exit code, or a signal's number negated.
  int wait(const Cancellation* cancellation) const {
    // WNOWAIT keeps the group's id from being reused before the destructor has signalled it.
    siginfo_t status{};
    while (::waitid(P_PID, pid_, &status, WEXITED | WNOHANG | WNOWAIT) == 0 && status.si_pid == 0) {
      if (cancellation)
        cancellation->check();
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    return status.si_code == CLD_EXITED ? status.si_status : -status.si_status;
  }

private:
  Descriptor lifeline_;
  pid_t pid_ = 0;
};

/// A copy, since workers open a mapped tensor's file, and this one goes with its scratch folder.
std::shared_ptr<Storage> copy_of(const fs::path& path) {
  const auto mapped = Storage::map(path);
  auto copy = Storage::allocate(mapped->size());
  std::memcpy(copy->mutable_data(), mapped->data(), mapped->size());
  return copy;
}

NamedTensor view_place(const JsonValue& place, const std::shared_ptr<Storage>& data) {
  const auto& name = place.at("name").as<std::string>();
  const auto& format = place.at("dtype").as<std::string>();
  const std::optional<DType> dtype = dtype_named(format);
  if (!dtype)
    throw Error("'{}' has the dtype {}, for which culpa has no format", printable(name), format);
  return {name,
          view_items(data, place.at("offset").as<int64_t>(), *dtype, place.at("shape").integers())};
}

std::vector<Sample> ask_python(const Strings& request, const ReadOptions& options) {
  const char* chosen = std::getenv("CULPA_PYTHON");
  const std::string python = chosen && *chosen ? chosen : options.python;
  const Scratch scratch;
  const fs::path& folder = scratch.folder();
  write_file(folder / "culpa_files.py", stand_alone_source("files.py"));
  Strings command = {python, "-B", folder / "culpa_files.py", folder};
  append(command, request);

  const int code = Child(command, folder / "log").wait(options.cancellation);
  if (!fs::exists(folder / "reply.json")) {
    const std::string last = split(trim(read_file(folder / "log")), '\n').back();
    throw Error("{} {}{}", python, describe_exit(code),
                last.empty() ? "" : ": " + printable(shorten(last, 300)));
  }
  const JsonValue reply = parse_json(read_file(folder / "reply.json"));
  if (const JsonValue* error = reply.find("error"))
    throw Error("{}", printable(shorten(error->as<std::string>(), 600)));

  const auto data = copy_of(folder / "data");
  std::vector<Sample> samples;
  for (const JsonValue& places : reply.at("samples").as<JsonValue::List>()) {
    Sample& sample = samples.emplace_back();
    for (const JsonValue& place : places.as<JsonValue::List>())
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
    for (const Sample& sample : samples)
      check_tensors(sample);
    return samples;
  } catch (const Error& error) {
    throw Error("cannot load data from {}: {}", script.string(), error.what());
  }
}

} // namespace culpa
