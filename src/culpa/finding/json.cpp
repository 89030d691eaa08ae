#include "culpa/finding/json.h"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "culpa/finding/wording.h"

namespace culpa {
namespace {

/// Empty text is written as null.
Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json encode(const ElementRecord& element) {
  return {{"index", element.index}, {"expected", element.expected}, {"actual", element.actual}};
}

Json encode(const Flakiness& flaky) {
  return {{"failures", flaky.failures},
          {"attempts", flaky.attempts},
          {"rate", static_cast<double>(flaky.failures) / static_cast<double>(flaky.attempts)}};
}

Json encode(const Unchecked& unchecked) {
  return {{"name", unchecked.name}, {"reason", unchecked.reason}};
}

Json encode(const Row::Measure& measure) {
  return {{"verdict", measure.verdict},
          {"rms_score", encode_number(measure.rms_score)},
          {"worst_score", encode_number(measure.worst_score)},
          {"relative_rms_error", encode_number(measure.relative_rms_error)}};
}

Json encode(const Row& row, double all_seconds) {
  Json fields = {{"name", row.name},
                 {"op", row.op},
                 {"verdict", row.local.verdict},
                 {"local", encode(row.local)},
                 {"accumulated", encode(row.accumulated)}};
  if (const std::optional<Row::Tally>& tally = row.tally)
    fields.update({{"calls", tally->calls},
                   {"checked", tally->checked},
                   {"failed", tally->failed},
                   {"unchecked", tally->calls - tally->checked},
                   {"reasons", tally->reasons},
                   {"max_absolute_error", encode_number(tally->max_absolute_error)},
                   {"seconds", tally->seconds},
                   {"share", all_seconds > 0 ? tally->seconds / all_seconds : 0}});
  return fields;
}

Json encode(const CallRecord& call) {
  return {{"call", call.number}, {"name", call.name}, {"source", call.source}, {"side", call.side}};
}

Json encode(const WatchRecord::Step& step) {
  Json fields = encode(step.call);
  fields["relative_rms_error"] = encode_number(step.relative_rms_error);
  return fields;
}

Json encode(const Workaround& workaround) {
  return {{"summary", workaround.summary},
          {"spec", workaround.spec},
          {"code", text_or_null(workaround.code)},
          {"model", text_or_null(workaround.model)}};
}

Json encode(const PointRecord& point) {
  Json sizes = Json::object();
  for (const auto& [name, value] : point.sizes)
    sizes[name] = value;
  return {{"id", point.id}, {"seed", point.seed}, {"sizes", sizes}, {"inputs", point.inputs}};
}

Json encode(const ModelRecord& model) {
  return {{"name", model.name},
          {"verdict", model.verdict ? Json(name_of(*model.verdict)) : Json()},
          {"summary", model.summary},
          {"healed", model.healed}};
}

Json encode(const EventRecord& event) {
  return {{"title", event.title},
          {"source", text_or_null(event.source)},
          {"direction", text_or_null(event.direction)}};
}

Json encode(const Mismatch& mismatch);

template <typename T>
Json encode(const std::optional<T>& item) {
  return item ? encode(*item) : Json();
}

template <typename T>
Json encode(const std::vector<T>& items) {
  Json list = Json::array();
  for (const T& item : items)
    list.push_back(encode(item));
  return list;
}

Json encode(const Mismatch& mismatch) {
  return {{"value", mismatch.value},
          {"expected_type", mismatch.expected_type},
          {"actual_type", mismatch.actual_type},
          {"elements", mismatch.elements},
          {"mismatches", mismatch.mismatches},
          {"non_finite_disagreements", mismatch.non_finite_disagreements},
          {"max_absolute_error", encode_number(mismatch.max_absolute_error)},
          {"relative_rms_error", encode_number(mismatch.relative_rms_error)},
          {"rms_score", encode_number(mismatch.rms_score)},
          {"worst_score", encode_number(mismatch.worst_score)},
          {"rms_limit", encode_number(mismatch.rms_limit)},
          {"worst_limit", encode_number(mismatch.worst_limit)},
          {"common_factor", mismatch.common_factor ? Json(*mismatch.common_factor) : Json()},
          {"worst", encode(mismatch.worst)}};
}

Json encode(const WatchRecord& watch) {
  return {{"coverage",
           {{"unit", watch.unit},
            {"calls", watch.calls},
            {"checked", watch.checked},
            {"failed", watch.failed},
            {"unchecked", watch.calls - watch.checked}}},
          {"first_nan", encode(watch.first_nan)},
          {"first_infinity", encode(watch.first_infinity)},
          {"growth", encode(watch.growth)}};
}

Json encode(const ConversionRecord& conversion, const std::vector<Row>& rows) {
  Json ranking = Json::array();
  for (const size_t position : conversion.ranking)
    ranking.push_back(
        {{"name", rows[position].name},
         {"op", rows[position].op},
         {"relative_rms_error", encode_number(rows[position].local.relative_rms_error)}});
  return {
      {"reference_model", conversion.source},
      {"first_overflow", text_or_null(conversion.first_overflow)},
      {"keep_in_float32", conversion.keep_in_float32 ? Json(*conversion.keep_in_float32) : Json()},
      {"ranking", std::move(ranking)}};
}

/// It has a conversion's fields too, since `--reference-model` gives those for any pair of models.
Json encode(const AlignmentRecord& alignment, const std::vector<Row>& rows) {
  ConversionRecord conversion{alignment.reference_model};
  const auto error_at = [&](size_t k) { return rows[k].local.relative_rms_error; };
  for (size_t k = 0; k < rows.size(); ++k)
    if (error_at(k) > 0)
      conversion.ranking.push_back(k);
  std::ranges::stable_sort(conversion.ranking, std::greater(), error_at);
  Json fields = encode(conversion, rows);
  for (size_t side = 0; const char* name : {"model", "reference_model"}) {
    const auto [nodes, matched] = alignment.coverage[side++];
    fields["matched"][name] = {{"nodes", nodes}, {"matched", matched}};
  }
  return fields;
}

} // namespace

Json encode_number(double number) {
  if (std::isnan(number))
    return "nan";
  return std::isinf(number) ? Json(fmt::format("{}", number)) : Json(number);
}

double decode_number(const Json& number) {
  return number.is_string() ? parse_number(number.get<std::string>()).value_or(NAN)
                            : number.get<double>();
}

std::string dump(const Json& json, int indent) {
  return json.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

Json encode(const BackendRecord& backend) {
  return {{"name", backend.name},
          {"version", backend.version},
          {"spec", backend.spec},
          {"precision", text_or_null(backend.precision)},
          {"device", text_or_null(backend.device)}};
}

Json encode(const NodeRecord& node) {
  return {{"name", node.name},
          {"op", node.op},
          {"attributes", node.attributes},
          {"source", node.source},
          {"module", text_or_null(node.module)},
          {"position", node.position},
          {"inputs", node.inputs},
          {"outputs", node.outputs}};
}

NodeRecord decode_node(const Json& node) {
  const Json module = node.value("module", Json());
  return {node.at("name"),       node.at("op"),
          node.at("attributes"), node.at("source"),
          node.at("position"),   node.at("inputs"),
          node.at("outputs"),    module.is_null() ? "" : module.get<std::string>()};
}

Json encode(const Finding& finding) {
  Strings names, ops;
  for (const NodeRecord& node : finding.nodes) {
    names.push_back(node.name);
    // A kernel computes several, and so may a node of Dynamo's.
    for (const std::string& op :
         finding.unit == "node" && !finding.event ? Strings{node.op} : split(node.op, ','))
      ops.emplace_back(trim(op));
  }
  Strings counterpart(finding.counterpart.size());
  std::ranges::transform(finding.counterpart, counterpart.begin(), &NodeRecord::name);
  return {{"kind", name_of(finding.kind)},
          {"blame", name_of(finding.blame)},
          {"nodes", names},
          {"ops", ops},
          {"passes", finding.passes},
          {"reproducer", text_or_null(finding.reproducer)},
          {"command", text_or_null(finding.command)},
          {"reproduces", finding.reproduces ? Json(*finding.reproduces) : Json()},
          {"unit", finding.unit},
          {"model", text_or_null(finding.model)},
          {"within", finding.within},
          {"group", finding.group},
          {"message", text_or_null(finding.message)},
          {"mismatch", encode(finding.mismatch)},
          {"flaky", encode(finding.flaky)},
          {"call", finding.call},
          {"event", encode(finding.event)},
          {"stage", text_or_null(finding.stage)},
          {"calls", finding.calls},
          {"witness", text_or_null(finding.witness)},
          {"anonymous", finding.anonymous ? Json(*finding.anonymous) : Json()},
          {"point", encode(finding.point)},
          {"smallest", encode(finding.smallest)},
          {"notes", finding.notes},
          {"details", encode(finding.nodes)},
          {"counterpart", counterpart},
          {"counterpart_details", encode(finding.counterpart)}};
}

std::string to_json(const Report& report) {
  Json rows = Json::array();
  const double all_seconds = seconds_in_calls(report);
  for (const Row& row : report.rows)
    rows.push_back(encode(row, all_seconds));
  Json fields = {{"format", Report::kFormat},
                 {"verdict", name_of(report.verdict)},
                 {"summary", headline(report)}};
  if (report.watch)
    fields.update(encode(*report.watch));
  fields.update({{"compiles", report.compiles},
                 {"total_compiles", report.total_compiles},
                 {"cached_compiles", report.cached_compiles},
                 {"seconds", report.seconds},
                 {"model", report.model},
                 {"node_count", report.node_count},
                 {"target", encode(report.target)},
                 {"reference", encode(report.reference)},
                 {"failure", text_or_null(report.failure)},
                 {"mismatch", encode(report.mismatch)},
                 {"culprits", encode(report.culprits)},
                 {"healed", report.healed},
                 {"sensitivity", encode_number(report.sensitivity)},
                 {"workaround", encode(report.workaround)},
                 {"suspects", encode(report.suspects)},
                 {"known", encode(report.known)},
                 {"unchecked", encode(report.unchecked)},
                 {"notes", report.notes},
                 {"isolated", report.isolated},
                 {"stopped", text_or_null(report.stopped)},
                 {"rows", std::move(rows)}});
  if (const std::optional<DiffRecord>& diff = report.diff)
    fields.update({{"compared", diff->compared},
                   {"missing", diff->missing},
                   {"extra", diff->extra},
                   {"renamed", std::map(diff->renamed.begin(), diff->renamed.end())},
                   {"downstream", encode(diff->downstream)}});
  if (const std::optional<ScriptRecord>& script = report.script)
    fields["script"] = {{"calls", script->calls},
                        {"backward_passes", script->backward_passes},
                        {"graphs", script->graphs},
                        {"runs", script->runs}};
  if (!report.models.empty())
    fields["models"] = encode(report.models);
  if (report.conversion)
    fields.update(encode(*report.conversion, report.rows));
  if (report.alignment)
    fields.update(encode(*report.alignment, report.rows));
  return dump(fields, 2) + '\n';
}

} // namespace culpa
