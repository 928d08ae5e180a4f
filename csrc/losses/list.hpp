// The one list of losses, under the names by which Python asks for them.
#pragma once

#include <array>

#include "losses/counts.hpp"
#include "losses/dispersion.hpp"
#include "losses/forecasts.hpp"
#include "losses/quantile.hpp"
#include "losses/relative.hpp"
#include "losses/residual.hpp"
#include "losses/scale.hpp"
#include "losses/scores.hpp"

namespace fusedloss {

// An array of what `Entry::of<Loss>(name)` gives for each loss.
template <class Entry>
consteval auto for_every_loss() {
  return std::array{
      Entry::template of<Squared>("squared"),
      Entry::template of<Absolute>("absolute"),
      Entry::template of<Huber>("huber"),
      Entry::template of<LogCosh>("log_cosh"),
      Entry::template of<EpsilonInsensitive>("epsilon_insensitive"),
      Entry::template of<PseudoHuber>("pseudo_huber"),
      Entry::template of<Fair>("fair"),
      Entry::template of<Cauchy>("cauchy"),
      Entry::template of<Tukey>("tukey"),
      Entry::template of<OneLevel<Pinball>>("pinball"),
      Entry::template of<EachLevel<Pinball>>("pinball_heads"),
      Entry::template of<OrderedPinball>("pinball_ordered_heads"),
      Entry::template of<OneLevel<Expectile>>("expectile"),
      Entry::template of<EachLevel<Expectile>>("expectile_heads"),
      Entry::template of<Percentage>("percentage"),
      Entry::template of<SymmetricPercentage>("symmetric_percentage"),
      Entry::template of<SquaredLog>("squared_log"),
      Entry::template of<Poisson<false, false>>("poisson_identity"),
      Entry::template of<Poisson<true, false>>("poisson_log"),
      Entry::template of<Poisson<false, true>>("full_poisson_identity"),
      Entry::template of<Poisson<true, true>>("full_poisson_log"),
      Entry::template of<Tweedie<false>>("tweedie_identity"),
      Entry::template of<Tweedie<true>>("tweedie_log"),
      Entry::template of<NegativeBinomial<false>>("negative_binomial_identity"),
      Entry::template of<NegativeBinomial<true>>("negative_binomial_log"),
      Entry::template of<Gamma<false>>("gamma_identity"),
      Entry::template of<Gamma<true>>("gamma_log"),
      Entry::template of<Gaussian<false>>("gaussian_identity"),
      Entry::template of<Gaussian<true>>("gaussian_log"),
      Entry::template of<Laplace<false>>("laplace_identity"),
      Entry::template of<Laplace<true>>("laplace_log"),
      Entry::template of<StudentT<false>>("student_t_identity"),
      Entry::template of<StudentT<true>>("student_t_log"),
      Entry::template of<GaussianCrps<false>>("gaussian_crps_identity"),
      Entry::template of<GaussianCrps<true>>("gaussian_crps_log"),
      Entry::template of<Winkler>("winkler"),
      Entry::template of<EnsembleCrps>("ensemble_crps"),
      Entry::template of<Covered>("covered"),
      Entry::template of<Counted<Heads::none>>("counted"),
      Entry::template of<Counted<Heads::levels>>("counted_heads"),
      Entry::template of<Prediction>("prediction"),
      Entry::template of<One>("one"),
      Entry::template of<Itself>("itself"),
      Entry::template of<Present>("present"),
      Entry::template of<Residual>("residual"),
      Entry::template of<Unbounded>("unbounded"),
      Entry::template of<Target<false>>("target"),
      Entry::template of<Target<true>>("absolute_target"),
  };
}

}  // namespace fusedloss
