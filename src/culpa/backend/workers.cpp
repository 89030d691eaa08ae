#include "culpa/backend/workers.h"

#include <cstdlib>
#include <set>

#include <nlohmann/json.hpp>

#include "culpa/backend/catalog.h"
#include "culpa/backend/child_channel.h"
#include "culpa/backend/sources.h"
#include "culpa/backend/transfer.h"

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
  WorkerBackend(Spec spec, const CatalogEntry& entry, std::string python, Connect connect,
                Scratch& scratch)
      : spec_(std::move(spec)), options_(spec_.options), entry_(entry), python_(std::move(python)),
        connect_(std::move(connect)), scratch_(scratch) {
    options_.erase("python");
    options_.erase("resource");
  }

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
    return std::make_unique<WorkerExecutable>(std::move(channel), program, spill, scratch_);
  }

  std::unique_ptr<Library> open_library(const Budget& budget) override {
    if (entry_.format != "torch")
      return nullptr;
    return std::make_unique<WorkerLibrary>(connect_(budget), options_, scratch_);
  }

  Strings passes(const Program& program, const Budget& budget) override {
    std::unique_ptr<Channel> channel;
    return ask_about(program, "passes", budget, temporary({scratch_.new_path(".inputs")}), channel)
        .at("passes");
  }

  Strings notes() override {
    const std::scoped_lock lock(mutex_);
    return {notes_.begin(), notes_.end()};
  }

private:
  json ask_about(const Program& program, const char* action, const Budget& budget,
                 const Program& spill, std::unique_ptr<Channel>& channel) {
    // A back end that is missing or misconfigured must not be mistaken for one that fails.
    info();
    const std::span<const Tensor> examples(program.examples.data(),
                                           wants_examples_ ? program.examples.size() : 0);
    channel = connect_(budget);
    return channel->ask(
        {{"do", action},
         {"options", options_},
         {"path", program.file.string()},
         {"attachments", Strings(program.attachments.begin(), program.attachments.end())},
         {"inputs", program.inputs},
         {"examples", place_tensors(examples, spill.file)},
         {"outputs", program.outputs}},
        Fault::Phase::Compile);
  }

  json ask_for_description() {
    try {
      return connect_({})->ask({{"do", "describe"}, {"options", options_}}, Fault::Phase::Compile);
    } catch (const NotInstalled& error) {
      throw NotInstalled(
          "back end '{}' is not installed ({}); install it with: {} -m pip install {}", spec_.name,
          error.what(), shell_word(python_), entry_.packages);
    } catch (const Fault& fault) {
      const std::string_view without_type =
          std::string_view(fault.message)
              .substr(fault.message.starts_with("ValueError: ") ? fault.message.find(' ') + 1 : 0);
      throw Error("back end '{}' cannot be used: {}", spec_.name, without_type);
    } catch (const Error& error) {
      throw Error("back end '{}' cannot be used: {}", spec_.name, error.what());
    }
  }

  BackendInfo describe() {
    const json reply = ask_for_description();
    BackendInfo info{.spec = spec_,
                     .version = reply.at("version"),
                     .build = reply.at("build"),
                     .environment = reply.at("environment"),
                     .judges = reply.value("judges", false),
                     .is_external = entry_.packages.empty(),
                     .is_command = entry_.module == "command",
                     .keeps_builds = reply.value("keeps_builds", false),
                     .batches = reply.value("batches", false),
                     .exporter = reply.value("exporter", ""),
                     .exports_to = reply.value("exports_to", ""),
                     .recipe = reply.value("recipe", ""),
                     .source = stand_alone_source(fmt::format("backends/{}.py", entry_.module))};
    wants_examples_ = reply.value("wants_examples", false);
    if (const json precision = reply.value("precision", json()); precision.is_string())
      info.precision = dtype_named(precision.get<std::string>());
    for (const json& options : reply.value("fallback_options", json::array()))
      info.fallback_options.push_back(spec_.with(options));
    return info;
  }

  Spec spec_;
  std::map<std::string, std::string> options_;
  const CatalogEntry& entry_;
  std::string python_;
  Connect connect_;
  Scratch& scratch_;
  bool wants_examples_ = false;
  std::mutex mutex_;
  std::optional<BackendInfo> info_;
  std::set<std::string> notes_;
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
  const CatalogEntry& entry = find_in_catalog(spec.name, format);
  const std::string module(entry.module);
  const std::string python =
      spec.options.contains("python") ? spec.option("python") : default_python_;

  const std::scoped_lock lock(mutex_);
  std::shared_ptr<Backend>& backend = backends_[{spec.text(), format}];
  if (backend)
    return backend;
  Connect connect;
  if (local_sessions_ && !spec.options.contains("python")) {
    connect = [this, module](const Budget&) {
      return std::make_unique<LocalChannel>(local_sessions_(module), cancellation_);
    };
  } else if (!cluster_.empty()) {
    Worker& relay =
        workers_.try_emplace({}, default_python_, program_, "--cluster", scratch_).first->second;
    const json greeting = {{"cluster", cluster_},
                           {"module", module},
                           {"python", spec.option("python")},
                           {"resource", spec.option("resource")}};
    connect = [this, &relay, greeting = greeting.dump()](const Budget& budget) {
      return std::make_unique<ChildChannel>(relay, cancellation_, budget, greeting);
    };
  } else {
    Worker& worker =
        workers_.try_emplace({module, python}, python, program_, module, scratch_).first->second;
    connect = [this, &worker](const Budget& budget) {
      return std::make_unique<ChildChannel>(worker, cancellation_, budget);
    };
  }
  return backend =
             std::make_shared<WorkerBackend>(spec, entry, python, std::move(connect), scratch_);
}

void Workers::stop_isolating(LocalSessions sessions) {
  const std::scoped_lock lock(mutex_);
  local_sessions_ = std::move(sessions);
  backends_.clear();
}

std::vector<Oracle> Workers::oracles(const std::string& format) const {
  std::vector<Oracle> found;
  for (const CatalogEntry& entry : catalog())
    if (entry.format == format && !entry.as_oracle.empty())
      found.push_back({Spec::parse(entry.as_oracle), entry.trust});
  return found;
}

} // namespace culpa
