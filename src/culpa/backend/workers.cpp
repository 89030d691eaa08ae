#include "culpa/backend/workers.h"

#include <algorithm>
#include <cstdlib>
#include <set>

#include <nlohmann/json.hpp>

#include "culpa/backend/sources.h"
#include "culpa/backend/transfer.h"
#include "culpa/backend/worker.h"
#include "culpa/support/append.h"
#include "culpa/support/hash.h"

namespace culpa {
namespace {

using nlohmann::json;

using Connect = std::function<std::unique_ptr<Channel>(const Budget&)>;

class LocalChannel final : public Channel {
public:
  LocalChannel(std::function<std::string(const std::string&)> answer,
               const Cancellation& cancellation)
      : answer_(std::move(answer)), cancellation_(cancellation) {}

private:
  json exchange(const std::string& request, Fault::Phase) override {
    cancellation_.check();
    return json::parse(answer_(request));
  }

  std::function<std::string(const std::string&)> answer_;
  const Cancellation& cancellation_;
};

/// Sends a request with inputs, and maps the results.
Results run_on(Channel& channel, json request, std::span<const Tensor> inputs, Scratch& scratch) {
  const Program spill = temporary({scratch.new_path(".inputs")});
  const fs::path outputs = scratch.new_path(".outputs");
  request["inputs"] = place_tensors(inputs, spill.file);
  request["into"] = outputs.string();
  return map_results(channel.ask(request, Fault::Phase::Run).at("outputs"), outputs);
}

class WorkerExecutable final : public Executable {
public:
  WorkerExecutable(std::unique_ptr<Channel> channel, Program program, Program examples,
                   Scratch& scratch)
      : channel_(std::move(channel)), program_(std::move(program)), examples_(std::move(examples)),
        scratch_(scratch) {}

  Results run(std::span<const Tensor> inputs) override {
    return run_on(*channel_, {{"do", "run"}}, inputs, scratch_);
  }

private:
  std::unique_ptr<Channel> channel_;
  /// Some back ends read the file anew on every run, and a cluster compiles again if it loses a
  /// node.
  Program program_;
  Program examples_;
  Scratch& scratch_;
};

class WorkerLibrary final : public Library {
public:
  WorkerLibrary(std::unique_ptr<Channel> channel, json options, Scratch& scratch)
      : channel_(std::move(channel)), options_(std::move(options)), scratch_(scratch) {}

  void build(std::span<const Member> members) override {
    std::vector<Program> spills;
    json entries = json::array();
    for (const auto& [program, build] : members)
      entries.push_back(
          {{"path", program.file.string()},
           {"build", build.string()},
           {"examples",
            place_tensors(program.examples,
                          spills.emplace_back(temporary({scratch_.new_path(".inputs")})).file)}});
    channel_->ask({{"do", "build"}, {"options", options_}, {"members", entries}},
                  Fault::Phase::Compile);
  }

  Results run(const Member& member, std::span<const Tensor> inputs) override {
    return run_on(*channel_,
                  {{"do", "call"},
                   {"options", options_},
                   {"path", member.program.file.string()},
                   {"build", member.build.string()}},
                  inputs, scratch_);
  }

private:
  std::unique_ptr<Channel> channel_;
  json options_;
  Scratch& scratch_;
};

class WorkerBackend final : public Backend {
public:
  WorkerBackend(Spec spec, const BackendEntry& entry, std::string python, Connect connect,
                Scratch& scratch)
      : spec_(std::move(spec)), entry_(entry), python_(std::move(python)),
        connect_(std::move(connect)), scratch_(scratch) {}

  const BackendInfo& info() override {
    const std::scoped_lock lock(mutex_);
    if (!info_)
      info_ = describe();
    return *info_;
  }

  std::unique_ptr<Executable> compile(const Program& program, const Budget& budget) override {
    std::unique_ptr<Channel> channel;
    const Program spill = temporary({scratch_.new_path(".inputs")});
    const json reply = ask_about(program, "compile", budget, spill, channel);
    const std::scoped_lock lock(mutex_);
    notes_.merge(reply.at("notes").get<std::set<std::string>>());
    if (const std::string device = reply.at("device"); !device.empty())
      devices_.insert(device);
    fallback_ = reply.at("fallback");
    has_used_device_ |= fallback_.empty();
    return std::make_unique<WorkerExecutable>(std::move(channel), program, spill, scratch_);
  }

  std::unique_ptr<Library> open_library(const Budget& budget) override {
    return std::make_unique<WorkerLibrary>(connect_(budget), info().options, scratch_);
  }

  Strings passes(const Program& program, const Budget& budget) override {
    std::unique_ptr<Channel> channel;
    return ask_about(program, "passes", budget, temporary({scratch_.new_path(".inputs")}), channel)
        .at("passes");
  }

  std::string review(const Program& program, Question question, const Budget& budget) override {
    constexpr std::array kActions = {"check_model", "check_nodes", "open_results", "left_out"};
    std::unique_ptr<Channel> channel;
    return ask_about(program, kActions.at(static_cast<size_t>(question)), budget,
                     temporary({scratch_.new_path(".inputs")}), channel)
        .at("answer");
  }

  Strings notes() override {
    const std::scoped_lock lock(mutex_);
    return {notes_.begin(), notes_.end()};
  }

  std::string device() override {
    const std::scoped_lock lock(mutex_);
    return join(Strings(devices_.begin(), devices_.end()));
  }

  void require_own_device() override {
    const std::scoped_lock lock(mutex_);
    if (!has_used_device_ && !fallback_.empty())
      throw Error("back end '{}' did not run where it was asked to: {}", spec_.name, fallback_);
  }

private:
  json ask_about(const Program& program, const char* action, const Budget& budget,
                 const Program& spill, std::unique_ptr<Channel>& channel) {
    // A back end that is missing or misconfigured must not be mistaken for one that fails.
    const Spec::Options& options = info().options;
    const std::span<const Tensor> examples(program.examples.data(),
                                           wants_examples_ ? program.examples.size() : 0);
    channel = connect_(budget);
    return channel->ask(
        {{"do", action},
         {"options", options},
         {"path", program.file.string()},
         {"attachments", Strings(program.attachments.begin(), program.attachments.end())},
         {"inputs", program.inputs},
         {"examples", place_tensors(examples, spill.file)},
         {"outputs", program.outputs}},
        Fault::Phase::Compile);
  }

  json ask_for_description() {
    try {
      return connect_({})->ask({{"do", "describe"}, {"options", spec_.own_options()}},
                               Fault::Phase::Compile);
    } catch (const NotInstalled& error) {
      if (entry_.packages.empty())
        throw NotInstalled("back end '{}' cannot be imported in {}: {}", spec_.name, python_,
                           error.what());
      throw NotInstalled(
          "back end '{}' is not installed ({}); install it with: {} -m pip install {}", spec_.name,
          error.what(), shell_word(python_), join(entry_.packages, " "));
    } catch (const Fault& fault) {
      throw Error("back end '{}' cannot be used: {}", spec_.name, fault.message);
    } catch (const Error& error) {
      throw Error("back end '{}' cannot be used: {}", spec_.name, error.what());
    }
  }

  BackendInfo describe() {
    const json reply = ask_for_description();
    BackendInfo info{.spec = spec_,
                     .options = reply.at("options"),
                     .version = reply.at("version"),
                     .build = reply.at("build"),
                     .judges = reply.value("judges", false),
                     .is_external = entry_.plugin || entry_.packages.empty(),
                     .is_command = reply.value("is_command", false),
                     .keeps_builds = reply.value("keeps_builds", false),
                     .batches = reply.value("batches", false),
                     .feeds_weights = reply.value("feeds_weights", false),
                     .exporter = reply.value("exporter", ""),
                     .exports_to = reply.value("exports_to", ""),
                     .delegates = reply.value("delegates", false),
                     .code = reply.value("code", ""),
                     .source = entry_.source(),
                     .plain_calls = reply.at("plain_calls").dump(),
                     .packages = entry_.packages,
                     .file = entry_.plugin ? entry_.plugin->file : fs::path(),
                     .title = reply.value("title", "")};
    notes_.merge(reply.at("notes").get<std::set<std::string>>());
    wants_examples_ = reply.value("wants_examples", false);
    if (spec_.options.contains("precision") && !info.options.contains("precision"))
      info.precision = precision_named(spec_.option("precision"));
    else if (const json precision = reply.value("precision", json()); precision.is_string())
      info.precision = precision_named(precision.get<std::string>());
    if (reply.contains("wider"))
      info.wider = spec_.with(reply.at("wider"));
    if (reply.contains("unaccelerated"))
      info.unaccelerated = spec_.with(reply.at("unaccelerated"));
    for (const json& options : reply.value("fallback_options", json::array()))
      info.fallback_options.push_back(spec_.with(options));
    return info;
  }

  Spec spec_;
  const BackendEntry& entry_;
  std::string python_;
  Connect connect_;
  Scratch& scratch_;
  bool wants_examples_ = false;
  std::mutex mutex_;
  std::optional<BackendInfo> info_;
  std::set<std::string> notes_;
  std::set<std::string> devices_;
  /// Why the last program ran on another device than was asked for, if it did.
  std::string fallback_;
  bool has_used_device_ = false;
};

} // namespace

Workers::Workers(const Cancellation& cancellation, std::string own_python, std::string cluster)
    : cancellation_(cancellation), default_python_(std::move(own_python)),
      cluster_(std::move(cluster)), program_(scratch_.new_path("-worker")) {
  if (const char* chosen = std::getenv("CULPA_PYTHON"); chosen && *chosen)
    default_python_ = chosen;
  unpack_worker(program_);
}

std::shared_ptr<Backend> Workers::open(const Spec& spec, const std::string& format) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<Backend>& backend = backends_[{spec.text(), format}];
  if (backend)
    return backend;
  const BackendEntry& entry = entry_for(spec, format);
  const std::string python = python_for(spec);
  Connect connect;
  if (local_sessions_ && !spec.options.contains("python")) {
    const std::string module = entry.plugin ? entry.plugin->copy.string() : entry.module;
    connect = [this, module](const Budget&) {
      return std::make_unique<LocalChannel>(local_sessions_(module), cancellation_);
    };
  } else if (!cluster_.empty()) {
    Worker& relay = worker_for("--cluster", default_python_);
    const json greeting = {{"cluster", cluster_},
                           {"module", entry.module},
                           {"python", spec.option("python")},
                           {"resource", spec.option("resource")}};
    connect = [this, &relay, greeting = greeting.dump()](const Budget& budget) {
      return std::make_unique<ChildChannel>(relay, cancellation_, budget, greeting);
    };
  } else {
    Worker& worker = worker_for(entry.module, python);
    connect = [this, &worker](const Budget& budget) {
      return std::make_unique<ChildChannel>(worker, cancellation_, budget);
    };
  }
  return backend =
             std::make_shared<WorkerBackend>(spec, entry, python, std::move(connect), scratch_);
}

std::string Workers::python_for(const Spec& spec) const {
  return spec.options.contains("python") ? spec.option("python") : default_python_;
}

std::string Workers::local_python_for(const Spec& spec) const {
  return cluster_.empty() ? python_for(spec) : default_python_;
}

std::string Workers::draft_scripts(const Spec& spec, const std::string& plan) {
  json request = json::parse(plan);
  request["do"] = "drafts";
  try {
    return ChildChannel(worker_for("--writer", local_python_for(spec)), cancellation_, {})
        .ask(request, Fault::Phase::Compile)
        .dump();
  } catch (const Fault& fault) {
    throw Error("cannot write a script: {}", fault.message);
  }
}

ScriptExit Workers::run_script(const Spec& spec, const fs::path& script, double seconds) {
  constexpr double kSecondsToExit = 30;
  // This machine may lack the device, and a script that passed here would clear a real bug.
  if (!cluster_.empty())
    throw Error("the target runs on a cluster, so run it on one of the nodes.");
  const Program log = temporary({scratch_.new_path(".log")});
  // A plain script does nothing about telemetry. OpenVINO's has no switch but that it is off in CI.
  Subprocess child = Subprocess::spawn({python_for(spec), "-B", fs::absolute(script)},
                                       {"ORT_DISABLE_TELEMETRY=1", "CI=true"}, log.file);
  const Subprocess::Limits limits = {seconds, memory_limit(0), [&] { cancellation_.check(); }};
  Subprocess::Status status = Subprocess::Status::Message;
  while (status == Subprocess::Status::Message)
    status = child.receive(limits).status;
  if (status != Subprocess::Status::Closed)
    throw Error("it ran out of {}", status == Subprocess::Status::OverTime ? "time" : "memory");
  child.stop(kSecondsToExit);
  return {child.exit().code, read_file(log.file)};
}

std::unique_ptr<Channel>
Workers::open_local(std::function<std::string(const std::string&)> answer) const {
  return std::make_unique<LocalChannel>(std::move(answer), cancellation_);
}

std::unique_ptr<Channel> Workers::open_script(const Spec& spec) {
  return std::make_unique<ChildChannel>(worker_for("--script", python_for(spec)), cancellation_,
                                        Budget());
}

void Workers::stop_isolating(LocalSessions sessions) {
  const std::scoped_lock lock(mutex_);
  local_sessions_ = std::move(sessions);
  backends_.clear();
}

Spec Workers::default_reference(const Spec& target, const std::string& format) const {
  Spec reference = Backends::default_reference(target, format);
  if (const BackendEntry* entry = find_built_in(target.name, format))
    for (const std::string& key : entry->shared_with_reference)
      if (target.options.contains(key))
        reference.options[key] = target.option(key);
  return reference;
}

std::vector<Oracle> Workers::oracles(const std::string& format) const {
  std::vector<Oracle> found;
  const auto consider = [&](const BackendEntry& entry) {
    if (entry.format == format && entry.oracle)
      found.push_back(*entry.oracle);
  };
  std::ranges::for_each(built_in_backends(), consider);
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, entry] : opened_plugins_)
    consider(*entry);
  return found;
}

std::vector<Oracle> Workers::installed_oracles(const std::string& format) {
  const std::scoped_lock lock(mutex_);
  std::vector<Oracle> found;
  for (const std::string& name : installed_plugins()) {
    if (opened_plugins_.contains(name) || find_built_in(name, format))
      continue;
    try {
      if (const BackendEntry* entry = find_plugin({name});
          entry && entry->format == format && entry->oracle)
        found.push_back(*entry->oracle);
    } catch (const Error&) {
      continue; // A broken plug-in must not end a hunt that did not name it.
    }
  }
  return found;
}

Strings Workers::installed_plugins() {
  try {
    return ask_registry(default_python_, {{"do", "installed"}}).at("names");
  } catch (const Error&) {
    return {}; // Where a worker cannot start, no plug-in can be used either.
  }
}

const BackendEntry* Workers::find_plugin(const Spec& spec) {
  const std::string python = local_python_for(spec);
  const std::scoped_lock lock(mutex_);
  if (const auto known = plugins_.find({spec.name, python}); known != plugins_.end())
    return &known->second;

  const json reply = ask_registry(python, {{"do", "read"}, {"name", spec.name}});
  if (!reply.contains("metadata"))
    return python == default_python_ ? nullptr : find_plugin({spec.name});
  BackendEntry entry = read_metadata(spec.name, reply.at("metadata"));
  entry.plugin = {.file = reply.value("file", ""), .loader = reply.at("loader")};
  entry.module = "plugin_" + Hash().add(entry.plugin->loader).hex();
  entry.plugin->copy = add_to_worker(program_, entry.module, entry.source());
  return &(plugins_[{spec.name, python}] = std::move(entry));
}

std::string Workers::installed_version(const Strings& packages) {
  return ask_registry(default_python_, {{"do", "version"}, {"packages", packages}}).at("version");
}

json Workers::ask_registry(const std::string& python, const json& request) {
  try {
    return ChildChannel(worker_for("--registry", python), cancellation_, {})
        .ask(request, Fault::Phase::Compile);
  } catch (const Fault& fault) {
    throw Error("cannot look up back ends in {}: {}", python, fault.message);
  }
}

const BackendEntry& Workers::entry_for(const Spec& spec, const std::string& format) {
  if (const BackendEntry* entry = find_built_in(spec.name, format))
    return *entry;
  // Without a working interpreter, a misspelt name should still be reported as one.
  const bool may_be_plugin = spec.name.ends_with(".py") || spec.options.contains("python") ||
                             std::ranges::count(installed_plugins(), spec.name) > 0;
  if (const BackendEntry* entry = may_be_plugin ? find_plugin(spec) : nullptr) {
    if (entry->format != format)
      throw Error("back end '{}' takes the format '{}', and is given '{}'; a file declares its "
                  "format as METADATA = {{\"format\": \"{}\"}}",
                  spec.name, entry->format, format, format);
    return *(opened_plugins_[spec.name] = entry);
  }
  Strings known;
  for (const BackendEntry& entry : built_in_backends())
    if (entry.format == format)
      known.push_back(entry.name);
  append(known, installed_plugins());
  throw Error(
      "unknown back end '{}' for the format '{}'; expected one of {}, or the path of a .py file",
      spec.name, format, join(known));
}

Worker& Workers::worker_for(const std::string& module, const std::string& python) {
  const std::scoped_lock lock(mutex_);
  return workers_.try_emplace({module, python}, python, program_, module, scratch_).first->second;
}

} // namespace culpa
