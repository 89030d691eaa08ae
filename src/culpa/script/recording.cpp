#include "culpa/script/recording.h"

namespace culpa::script {
namespace {

/// Each is a mapped file, and a process may have only so many.
constexpr size_t kMostKeptEvents = 4096;

} // namespace

Recording::Recording(Context& context, const ScriptPlan& plan)
    : context_(context), plan_(plan.eager()) {
  plan_.is_reference = true;
}

std::shared_ptr<const Event> Recording::event(size_t position) {
  if (position >= count_ || position < count_ - kept_.size())
    run_at(position);
  return kept_[kept_.size() - (count_ - position)];
}

ScriptRun& Recording::run_at(size_t position) {
  if (!run_ || position + 1 < count_)
    restart();
  while (count_ <= position)
    advance();
  return run_.value();
}

void Recording::restart() {
  kept_.clear();
  count_ = kept_bytes_ = 0;
  run_.emplace(context_, plan_);
}

void Recording::advance() {
  const std::string& script = plan_.command.front();
  if (!kept_.empty() && kept_.back()->type == Event::Type::End)
    throw Error("{} made fewer compiled calls than when it ran before; expected a script that does "
                "the same each time",
                script);
  ScriptRun& run = run_.value();
  const auto event = std::make_shared<const Event>(run.advance({}));
  if (event->type == Event::Type::End && event->failure)
    throw Error("{} fails even with no compiling: {}{}\nExpected a script that is right in eager "
                "mode.",
                script, event->has_died ? "" : "it ", event->failure->message);
  if (event->type == Event::Type::End && !printed_)
    printed_.emplace(run.printed());

  ++count_;
  kept_.push_back(event);
  kept_bytes_ += event->bytes;
  while (kept_.size() > 1 &&
         (kept_bytes_ > context_.most_event_bytes() || kept_.size() > kMostKeptEvents)) {
    kept_bytes_ -= kept_.front()->bytes;
    kept_.pop_front();
  }
}

} // namespace culpa::script
