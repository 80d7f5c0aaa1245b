#include "tapdbg/align/layouts.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "tapdbg/graph/op.h"

namespace tapdbg::align {
namespace {

// Where a shape divides its elements: the products of its leading sizes.
std::set<int64_t> divisions(const Shape& shape) {
  std::set<int64_t> found{1};
  for (const int64_t size : shape) found.insert(*found.rbegin() * size);
  return found;
}

bool are_nested(const std::set<int64_t>& a, const std::set<int64_t>& b) {
  return std::ranges::includes(a, b) || std::ranges::includes(b, a);
}

// Finds an element of a rearranged tensor in the original.
class Rearranged {
 public:
  Rearranged(std::span<const int64_t> shape, const Layout& layout) : order_(layout.order) {
    const std::vector<int64_t> strides = strides_of(shape);
    for (const int64_t axis : layout.axes) axes_.emplace(axes_.begin(), shape[axis], strides[axis]);
  }

  int64_t source(int64_t element) const {
    if (const int64_t width = std::ssize(order_); width > 0) return element - element % width + order_[element % width];
    int64_t found = 0;
    for (const auto& [size, stride] : axes_) {
      found += element % size * stride;
      element /= size;
    }
    return found;
  }

 private:
  std::span<const int64_t> order_;
  std::vector<std::pair<int64_t, int64_t>> axes_;  // The last first.
};

}  // namespace

std::vector<Layout> layouts_between(const Shape& from, const Shape& to) {
  constexpr int64_t kMostAxes = 5;
  const std::vector<int64_t> unchanged = strided_range(0, std::ssize(from));
  const std::set<int64_t> wanted = divisions(to);
  std::vector<Layout> same;
  std::vector<Layout> nested;
  std::vector<int64_t> layout = unchanged;
  std::set<std::vector<int64_t>> seen;  // An axis of size 1 makes no difference wherever it stands.
  do {
    Shape shape;
    std::vector<int64_t> moved;
    for (const int64_t axis : layout) {
      shape.push_back(from[axis]);
      if (from[axis] != 1) moved.push_back(axis);
    }
    if (!seen.insert(moved).second) continue;
    const std::set<int64_t> found = divisions(shape);
    if (found == wanted) {
      same.push_back({layout});
    } else if (are_nested(found, wanted) || layout == unchanged) {
      nested.push_back({layout});
    }
  } while (std::ssize(from) <= kMostAxes && std::ranges::next_permutation(layout).found);
  same.insert(same.end(), nested.begin(), nested.end());
  return same;
}

bool keeps_axes(const TensorView& tensor, const TensorView& other) {
  const auto is_made_of = [](const TensorView& result, const TensorView& source) {
    const Shape from(source.shape.begin(), source.shape.end());
    const Shape to(result.shape.begin(), result.shape.end());
    return std::ranges::any_of(layouts_between(from, to), [&](const Layout& layout) {
      return (!std::ranges::is_sorted(layout.axes) || are_nested(divisions(from), divisions(to))) &&
             distance(result, source, layout) <= kSame;
    });
  };
  return is_made_of(tensor, other) || is_made_of(other, tensor);
}

void copy_in_layout(const TensorView& from, const Layout& layout, std::span<float> to) {
  if (layout.order.empty() && std::ranges::is_sorted(layout.axes)) {
    std::ranges::copy(from.floats(), to.begin());
    return;
  }
  const Rearranged rearranged(from.shape, layout);
  const std::span<const float> values = from.floats();
  for (int64_t element = 0; element < from.size; ++element) to[element] = values[rearranged.source(element)];
}

double distance(const TensorView& tensor, const TensorView& other, const Layout& layout) {
  constexpr int64_t kSample = 256;
  constexpr int64_t kPrime = 2'654'435'761;
  const Rearranged rearranged(other.shape, layout);
  double apart = 0;
  double size = 0;
  for (int64_t i = 0; i < std::min(kSample, tensor.size); ++i) {
    const int64_t element = i * kPrime % tensor.size;
    const double a = tensor.at(element);
    const double b = other.at(rearranged.source(element));
    if (!std::isfinite(a) || !std::isfinite(b)) continue;
    apart += (a - b) * (a - b);
    size += 2 * (a * a + b * b);
  }
  return size > 0 ? std::sqrt(apart / size) : 0;
}

std::vector<int64_t> distinct_results(const Shape& shape, const std::function<int64_t(int64_t)>& function) {
  const std::vector<int64_t> strides = strides_of(shape);
  const int64_t at_first = function(0);
  std::vector<int64_t> elements{0};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t last = (shape[axis] - 1) * strides[axis];
    if (last == 0 || (at_first >= 0 && function(strides[axis]) == at_first && function(last) == at_first)) continue;
    const size_t before = elements.size();
    for (int64_t offset = strides[axis]; offset <= last; offset += strides[axis])
      for (size_t i = 0; i < before; ++i) elements.push_back(elements[i] + offset);
  }
  std::set<int64_t> results;
  for (const int64_t element : elements) results.insert(function(element));
  return {results.begin(), results.end()};
}

Moments::Moments(const TensorView& tensor) : count(tensor.size) {
  if (tensor.dtype == DType::int64 || count == 0) return;
  for (const double number : tensor.floats()) {
    if (!std::isfinite(number)) continue;
    mean += number;
    magnitude += std::abs(number);
    square += number * number;
  }
  for (double* sum : {&mean, &magnitude, &square}) *sum /= static_cast<double>(count);
}

bool Moments::match(const Moments& other) const {
  constexpr double kClose = 2e-5;
  return count == other.count && std::abs(mean - other.mean) <= kClose * magnitude &&
         std::abs(magnitude - other.magnitude) <= kClose * magnitude &&
         std::abs(square - other.square) <= 2 * kClose * square;
}

double Moments::deviation() const { return std::sqrt(std::max(0.0, square - mean * mean)); }

}  // namespace tapdbg::align
