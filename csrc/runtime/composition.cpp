#include "runtime/composition.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <functional>
#include <stdexcept>
#include <string>

#include "runtime/require.hpp"

namespace fusedloss {
namespace {

struct Known {
  std::string_view name;
  Wide (*wide)(const Wide&, const Wide&, const Wide&, const Wide&, const Wide&);
};

#define FL_KNOWN(name, ...) Known{#name, operate<Operation::name, Wide>},
constexpr std::array known{FL_OPERATIONS(FL_KNOWN)};
#undef FL_KNOWN

const Known& about(const Step& step) { return known[static_cast<size_t>(step.operation)]; }

// A sum's terms may be formulas, so each `Owner` has its own.
template <class Owner>
void* room_for(size_t bytes) {
  struct alignas(cache_line) Line {
    std::byte contents[cache_line];
  };
  thread_local std::vector<Line> room;
  if (room.size() * cache_line < bytes) room.resize(bytes / cache_line + 1);
  return room.data();
}

struct OwnedFormula : Formula {
  std::vector<Step> steps;
  std::array<uint32_t, result_count> results{};
  std::deque<Assembly> assemblies;
};

Verdict examine_formula(const void* erased, const Point<Wide>& at) {
  const auto& formula = static_cast<const OwnedFormula&>(*static_cast<const Formula*>(erased));
  thread_local std::vector<Wide> kept;
  std::vector<Wide>& found = kept;
  found.resize(formula.steps.size());
  const Wide arguments[] = {at.y, at.p, at.further[0], at.further[1]};
  for (size_t i = 0; i < formula.steps.size(); ++i) {
    const Step& step = formula.steps[i];
    if (i <= formula.predicted) {
      if (functions::is_nan(arguments[i])) return {{not_a_number}, {}};
      found[i] = arguments[i];
    } else if (is_constant(step.operation)) {
      found[i] = step.number;
    } else {
      const auto [a, b, c, d, e] = step.operands;
      found[i] = about(step).wide(found[a], found[b], found[c], found[d], found[e]);
    }
  }
  const auto result = [&](size_t first, size_t k) {
    return k < formula.predicted ? found[formula.results[first + k]] : 0.0;
  };
  return {{result(value, 0),
           result(grad, 0),
           result(hess, 0),
           {{result(grad, 1), result(hess, 1)}, {result(grad, 2), result(hess, 2)}}},
          {}};
}

struct OwnedSum : SumOfTerms {
  std::vector<std::pair<double, Statistic>> parts;
  std::vector<Term> terms;
};

Verdict examine_sum(const void* erased, const Point<Wide>& at) {
  const auto& sum = static_cast<const OwnedSum&>(*static_cast<const SumOfTerms*>(erased));
  Terms<Wide> total{0.0};
  for (size_t k = 0; k < sum.terms.size(); ++k) {
    const Term& term = sum.terms[k];
    Point<Wide> own = at;
    // A term must not take an argument that it doesn't read for its scale.
    std::fill(own.further + term.predicted - 1, std::end(own.further), 1.0);
    if (term.levels != nullptr) own.level = term.levels[static_cast<size_t>(-to_double(at.level))];
    const Verdict verdict = sum.parts[k].second.examine(term.loss, own);
    if (verdict.outside_domain) return verdict;
    const auto add = [&](auto& to, const auto& from) {
      to.grad = to.grad + from.grad * term.factor;
      to.hess = to.hess + from.hess * term.factor;
    };
    total.value = total.value + verdict.terms.value * term.factor;
    add(total, verdict.terms);
    for (size_t j = 0; j + 1 < term.predicted; ++j) add(total.further[j], verdict.terms.further[j]);
  }
  return {total, {}};
}

void screen_sum(const void* erased, const Block<double>& block, double* outside) {
  for (const auto& [factor, part] :
       static_cast<const OwnedSum*>(static_cast<const SumOfTerms*>(erased))->parts) {
    if (part.screen != nullptr) part.screen(part.loss.get(), block, outside);
  }
}

}  // namespace

Operation operation_named(std::string_view name) {
  const auto* const found = std::ranges::find(known, name, &Known::name);
  if (found == known.end()) throw std::invalid_argument("no operation " + std::string(name));
  return static_cast<Operation>(found - known.begin());
}

Statistic formula_statistic(std::vector<Step> steps, const std::vector<uint32_t>& results) {
  const size_t predicted = results.size() / 2;
  require(results.size() % 2 == 1 && predicted >= 1 && predicted <= most_predicted &&
              predicted < steps.size(),
          "a formula has a value, and two derivatives for each of its predicted arguments");
  require(std::ranges::max(results) < steps.size(), "a formula's result is one of its steps");
  Statistic made;
  for (size_t i = 0; i < steps.size(); ++i) {
    const Step& step = steps[i];
    require((step.operation == Operation::argument) == (i <= predicted),
            "a formula begins with its arguments");
    require(!is_move(step.operation), "moves are the assembly's to add");
    require(std::ranges::all_of(step.operands, [&](size_t each) { return each == 0 || each < i; }),
            "a step reads only earlier steps");
    made.fits_float =
        made.fits_float && (!std::isfinite(step.number) || is_moderate_parameter(step.number));
  }

  const auto formula = std::make_shared<OwnedFormula>();
  formula->steps = std::move(steps);
  formula->predicted = predicted;
  formula->room = room_for<Formula>;
  formula->results[value] = results[0];
  std::vector<Output> outputs{{value, results[0]}};
  for (size_t order = 0; order < std::size(formula->plain); ++order) {
    for (size_t k = 0; order > 0 && k < predicted; ++k) {
      const size_t result = (order == 1 ? grad : hess) + k;
      formula->results[result] = results[2 * k + order];
      outputs.push_back({result, results[2 * k + order]});
    }
    const auto assembled = [&](bool with_spares) {
      formula->assemblies.push_back(assemble(formula->steps, outputs, with_spares));
      return formula->assemblies.back().routine();
    };
    formula->plain[order] = assembled(false);
    formula->with_spares[order] = assembled(true);
  }
  made.loss = std::shared_ptr<const Formula>(formula);
  made.index = first_composed;
  made.examine = examine_formula;
  made.predicted = predicted;
  made.cost = 2 + formula->assemblies[0].cost / 2;
  return made;
}

Statistic sum_statistic(std::vector<std::pair<double, Statistic>> terms) {
  require(!terms.empty(), "a sum has a term");
  const auto sum = std::make_shared<OwnedSum>();
  sum->parts = std::move(terms);
  std::ranges::stable_sort(sum->parts, std::greater{},
                           [](const auto& part) { return part.second.predicted; });
  const Statistic& first = sum->parts[0].second;
  const bool share_levels = std::ranges::all_of(
      sum->parts, [&](const auto& part) { return part.second.levels == first.levels; });
  Statistic made;
  made.levels = first.levels;
  for (size_t j = 0; !share_levels && j < made.levels.size(); ++j)
    made.levels[j] = -static_cast<double>(j);
  for (const auto& [factor, part] : sum->parts) {
    require(
        part.differentiable && part.index != sum_index && part.levels.size() == made.levels.size(),
        "a sum's terms are plain losses with the same number of heads");
    sum->terms.push_back({Constant(factor), part.index, part.loss.get(), part.predicted,
                          share_levels ? nullptr : part.levels.data()});
    made.heads = std::max(made.heads, part.heads);
    made.restricts_inputs = made.restricts_inputs || part.restricts_inputs;
    made.fits_float = made.fits_float && part.fits_float && is_moderate_parameter(factor);
    made.cost += part.cost;
  }
  sum->begin = sum->terms.data();
  sum->end = sum->begin + sum->terms.size();
  sum->room = room_for<SumOfTerms>;
  made.loss = std::shared_ptr<const SumOfTerms>(sum);
  made.index = sum_index;
  made.examine = examine_sum;
  if (made.restricts_inputs) made.screen = screen_sum;
  made.predicted = first.predicted;
  return made;
}

}  // namespace fusedloss
