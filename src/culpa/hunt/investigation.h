#pragma once

#include <optional>

#include "culpa/hunt/culprit_set.h"
#include "culpa/hunt/search.h"
#include "culpa/hunt/second_opinion.h"

namespace culpa {

/// What `hunt` and `check` share: one model, its samples, the culprits so far and the report.
class Investigation {
public:
  /// How each sample is examined.
  struct Method {
    Search::Method examine;
    /// A step that culprits go through before they are kept.
    std::function<Search::OnCulprit(Search::OnCulprit)> refine = std::identity();
  };

  Investigation(std::shared_ptr<const Model> model, HuntContext& context, Method method);

  /// Runs the reference, and examines each sample. With no samples, inputs are made.
  void examine(const std::vector<Sample>& samples);
  /// Runs each node of the first sample alone, unless the search has done so.
  void run_each_node() { search_->run_each_node(first_values_); }
  /// Has oracles check a model that would otherwise pass.
  void ask_for_second_opinion();
  /// Runs the model with every value exposed, to see where its error grows. It adds a note on the
  /// first NaN that only the target makes, and gives a row for each node.
  std::vector<Row> follow_error();

  /// Fills in the rest of the report, and its verdict.
  void conclude();

  /// Unset until the reference has run.
  const std::optional<Search>& search() const { return search_; }
  bool has_examined_all() const { return has_examined_all_; }
  /// The values of each sample that showed a failure.
  const std::vector<SharedValues>& failing_samples() const { return failing_; }

  CulpritSet culprits;
  Report report;

private:
  SecondOpinion& second_opinion();
  void examine_sample(const SharedValues& values);
  void try_hard_samples();
  bool has_failed() const;
  /// Lists it as a suspect instead, if the target is only more precise than the model.
  bool excuse(const Case& culprit);
  void add_culprit(Case culprit, size_t compiles);

  std::shared_ptr<const Model> model_;
  HuntContext& context_;
  Method method_;
  std::optional<Search> search_;
  /// Made on first use.
  std::optional<SecondOpinion> opinion_;
  /// All that were examined, the hard ones last.
  std::vector<Sample> samples_;
  /// Those of the hard ones.
  Strings traits_;
  SharedValues first_values_;
  /// The position of the sample in hand.
  size_t sample_ = 0;
  std::vector<SharedValues> failing_;
  bool are_inputs_made_up_ = false;
  bool has_examined_all_ = false;
  std::vector<Unchecked> left_to_the_cpu_;
  bool lacks_second_opinion_ = false;
};

} // namespace culpa
