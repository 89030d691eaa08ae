// Finds tensors by what they hold. This only proposes pairs: `judge_results` says which are right.
#pragma once

#include <map>
#include <optional>

#include "culpa/numerics/layout.h"

namespace culpa {

/// The RMS difference of the elements in row-major order, as a share of the larger RMS. Masked
/// elements are equal however they are spelt. It is infinite if a NaN or an infinity disagrees.
double distance(const Tensor& a, const Tensor& b);
/// The same from a few dozen elements.
double estimate_distance(const Tensor& a, const Tensor& b);

/// Tensors that are nearer than this, having been computed in `precision`, hold the same values.
double match_tolerance(DType precision);

/// `actual`, with the mask values of `expected` wherever both have one.
Tensor with_masks_of(const Tensor& actual, const Tensor& expected);

/// Whether one could stand for the other, once it is arranged and cast.
bool could_match(const Tensor& a, const Tensor& b);

/// Statistics that do not depend on the order of the elements.
struct Fingerprint {
  explicit Fingerprint(const Tensor& tensor);

  bool is_near(const Fingerprint& other, double tolerance) const;

  int64_t size = 0;
  double mean = 0;
  double magnitude = 0;
  double rms = 0;
  /// False if it could equal another by chance, as a tensor of ones could.
  bool is_distinctive = false;
};

struct Match {
  size_t key = 0;
  /// From the tensor that was found to the one that was sought.
  Layout layout;
  double distance = 0;
};

/// Tensors, sorted by fingerprint, so that a search looks at few of them.
class TensorIndex {
public:
  void add(size_t key, const Tensor& tensor, const Fingerprint& fingerprint);
  void remove(size_t key, const Fingerprint& fingerprint);
  /// The nearest tensor in any layout, if it is within the tolerance.
  std::optional<Match> find(const Tensor& tensor, const Fingerprint& fingerprint,
                            double tolerance) const;

private:
  struct Entry {
    size_t key;
    Tensor tensor;
    Fingerprint fingerprint;
  };

  std::vector<const Entry*> near(const Fingerprint& fingerprint, double tolerance) const;

  std::multimap<std::pair<int64_t, double>, Entry> entries_;
};

/// How `from` is best arranged to stand for `to`, when the two may differ. Equal shapes are left as
/// they are. The distance is an estimate. Requires `could_match`.
Match likeliest_layout(const Tensor& from, const Tensor& to);

} // namespace culpa
