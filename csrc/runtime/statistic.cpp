#include "runtime/statistic.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "losses/list.hpp"

namespace fusedloss {
namespace {

template <class Loss>
Verdict examine(const void* erased, const Point<Wide>& at) {
  const Loss& loss = *static_cast<const Loss*>(erased);
  const Terms<Wide> undefined{not_a_number};
  if constexpr (requires { loss.bad_target(at); }) {
    if (loss.bad_target(at)) return {undefined, target};
  }
  if constexpr (requires { loss.bad_prediction(at); }) {
    if (loss.bad_prediction(at)) return {undefined, prediction};
  }
  if constexpr (requires { loss.bad_spread(at); }) {
    if (loss.bad_spread(at)) return {undefined, prediction + 1};
  }
  const auto is_missing = [](Wide x) { return isnan(x.number); };
  if (is_missing(at.y) || is_missing(at.p) || std::ranges::any_of(at.further, is_missing)) {
    return {undefined, {}};
  }
  // The slope of an infinite residual over an infinite scale could be anything.
  if (Loss::has_spread && !isfinite(at.r().number) && at.spread() == infinity)
    return {undefined, {}};
  if constexpr (requires { loss.limit(at); }) {
    if (const Limit limit = loss.limit(at)) return {*limit, {}};
  }
  return {loss(at), {}};
}

template <class Loss>
constexpr bool restricts_inputs =
    requires(Loss loss, Point<Wide> at) { loss.bad_target(at); } ||
    requires(Loss loss, Point<Wide> at) { loss.bad_prediction(at); } ||
    requires(Loss loss, Point<Wide> at) { loss.bad_spread(at); };

template <class Loss>
void screen(const void* erased, const Block<double>& block, double* __restrict outside) {
  using V = Scalar<double>;
  const Loss loss = *static_cast<const Loss*>(erased);
  for (size_t i = 0, size = block.size; i < size; ++i) {
    Point<V> at{block.inputs[target][i], block.inputs[prediction][i]};
    for (size_t k = 1; k < Loss::predicted; ++k)
      at.further[k - 1] = block.inputs[prediction + k][i];
    V found = outside[i];
    if constexpr (requires { loss.bad_target(at); })
      found = select(loss.bad_target(at), V(1.0), found);
    if constexpr (requires { loss.bad_prediction(at); }) {
      found = select(loss.bad_prediction(at), V(1.0), found);
    }
    if constexpr (requires { loss.bad_spread(at); })
      found = select(loss.bad_spread(at), V(1.0), found);
    outside[i] = found.number;
  }
}

struct Entry {
  std::string_view name;
  size_t parameters;
  void (*set_up)(Statistic&, Parameters);

  template <class Loss>
  static consteval Entry of(const char* name) {
    return {name, Loss::parameters, [](Statistic& statistic, Parameters parameters) {
              if constexpr (Loss::parameters > 0) {
                statistic.loss = std::make_shared<Loss>(parameters);
              } else {
                statistic.loss = std::make_shared<Loss>();
              }
              statistic.examine = examine<Loss>;
              if constexpr (restricts_inputs<Loss>) statistic.screen = screen<Loss>;
              statistic.predicted = Loss::predicted;
              statistic.heads = Loss::heads;
              statistic.differentiable =
                  Loss::differentiable && statistic.reducer == Reducer::total;
              statistic.restricts_inputs = restricts_inputs<Loss>;
              statistic.fits_float = !Loss::needs_double;
              statistic.cost = Loss::cost;
            }};
  }
};

constexpr auto entries = for_every_loss<Entry>();

}  // namespace

bool is_moderate_parameter(double x) {
  return x == 0 || (std::abs(x) >= 1e-18 && std::abs(x) <= 1e18);
}

Statistic::Statistic(std::string_view name, Parameters parameters, Parameters head_levels,
                     Reducer how)
    : reducer(how), levels(head_levels.size()) {
  const auto* const entry = std::ranges::find(entries, name, &Entry::name);
  if (entry == entries.end()) throw std::invalid_argument("no kernel " + std::string(name));
  if (parameters.size() != entry->parameters) {
    throw std::invalid_argument("the kernel " + std::string(name) + " takes " +
                                std::to_string(entry->parameters) + " parameters, not " +
                                std::to_string(parameters.size()));
  }
  index = static_cast<size_t>(entry - entries.begin());
  entry->set_up(*this, parameters);
  if (levels.empty() != (heads == Heads::none)) {
    throw std::invalid_argument("the kernel " + std::string(name) +
                                (levels.empty() ? " needs levels" : " takes no levels"));
  }
  std::ranges::transform(head_levels, levels.begin(), encode_level);
  fits_float = fits_float && std::ranges::all_of(parameters, is_moderate_parameter) &&
               std::ranges::all_of(levels, is_moderate_parameter);
}

}  // namespace fusedloss
