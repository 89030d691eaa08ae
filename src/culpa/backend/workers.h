#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "culpa/backend/registry.h"
#include "culpa/backend/worker.h"
#include "culpa/support/cancellation.h"

namespace culpa {

/// Starts a session in this very process, of a built-in module or of the file at a path, and gives
/// the function that answers its requests.
using LocalSessions =
    std::function<std::function<std::string(const std::string&)>(const std::string& module)>;

/// Built-in back ends and plug-ins, each run in a Python worker. Back ends that differ only in
/// their options share one. This must outlive them, and every tensor that they return.
class Workers : public Backends {
public:
  /// A back end's interpreter is its option `python`, else CULPA_PYTHON, else `own_python`. With
  /// the address of a Ray `cluster`, it runs on one of its nodes, by default in Ray's interpreter.
  explicit Workers(const Cancellation& cancellation, std::string own_python = "python3",
                   std::string cluster = {});

  std::shared_ptr<Backend> open(const Spec& spec, const std::string& format) override;
  Spec default_reference(const Spec& target, const std::string& format) const override;
  std::vector<Oracle> oracles(const std::string& format) const override;
  std::vector<Oracle> installed_oracles(const std::string& format) override;
  std::string draft_scripts(const Spec& spec, const std::string& plan) override;
  ScriptExit run_script(const Spec& spec, const fs::path& script, double seconds) override;

  /// The names of the entry points `culpa.backends`. This and the next two import no framework.
  Strings installed_plugins();
  /// The plug-in that a path or an entry point names, or null. Throws `Error` if it cannot be read.
  const BackendEntry* find_plugin(const Spec& spec);
  /// Of the first of `packages`. Empty unless pip knows them all. Throws `Error`.
  std::string installed_version(const Strings& packages);

  /// The interpreter that a back end runs in.
  std::string python_for(const Spec& spec) const;
  /// A process in that interpreter, which is ready to run a script.
  std::unique_ptr<Channel> open_script(const Spec& spec);
  /// A channel to a function in this very process.
  std::unique_ptr<Channel> open_local(std::function<std::string(const std::string&)> answer) const;
  /// For a file that a worker writes or reads. It lasts no longer than this object.
  fs::path new_path(std::string_view suffix) { return scratch_.new_path(suffix); }

  /// From now on, back ends without the option `python` run in this process, with no budget. It is
  /// for what cannot travel to a worker.
  void stop_isolating(LocalSessions sessions);

private:
  /// On a cluster, the option `python` names an interpreter on another machine.
  std::string local_python_for(const Spec& spec) const;
  nlohmann::json ask_registry(const std::string& python, const nlohmann::json& request);
  const BackendEntry& entry_for(const Spec& spec, const std::string& format);
  Worker& worker_for(const std::string& module, const std::string& python);

  const Cancellation& cancellation_;
  std::string default_python_;
  std::string cluster_;
  Scratch scratch_;
  fs::path program_;
  LocalSessions local_sessions_;
  mutable std::recursive_mutex mutex_;
  /// By name and interpreter. Each is read once, so a file that is edited meanwhile does not change
  /// a hunt half way.
  std::map<std::pair<std::string, std::string>, BackendEntry> plugins_;
  std::map<std::string, const BackendEntry*> opened_plugins_;
  std::map<std::pair<std::string, std::string>, Worker> workers_;
  std::map<std::pair<std::string, std::string>, std::shared_ptr<Backend>> backends_;
};

} // namespace culpa
