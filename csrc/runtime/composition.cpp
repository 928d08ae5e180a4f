#include "runtime/composition.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <stdexcept>
#include <string>

#include "kernels/composed.hpp"
#include "runtime/require.hpp"

namespace fusedloss {
namespace {

struct Known {
  std::string_view name;
  int cost;
  Wide (*wide)(const Wide&, const Wide&, const Wide&);
};

#define FL_KNOWN(name, count, cost, ...) Known{#name, cost, operate<Operation::name, Wide>},
constexpr std::array known{FL_OPERATIONS(FL_KNOWN)};
#undef FL_KNOWN

const Known& about(const Step& step) { return known[static_cast<size_t>(step.operation)]; }

std::span<const uint32_t> operands_of(const Step& step) {
  return {step.operands, arity(step.operation)};
}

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

Constant constant_of(const Step& step) {
  Constant constant(step.number);
  if (step.operation == Operation::residue) {
    Constant residue;
    residue.as_float = static_cast<float>(step.number - constant.as_float);
    return residue;
  }
  constexpr float far = std::numeric_limits<float>::infinity();
  if (step.operation == Operation::floor && constant.as_float > step.number) {
    constant.as_float = std::nextafter(constant.as_float, -far);
  }
  if (step.operation == Operation::ceiling && constant.as_float < step.number) {
    constant.as_float = std::nextafter(constant.as_float, far);
  }
  return constant;
}

using Results = std::array<uint32_t, result_count>;

// Chooses the instructions and the slots that give some of a formula's results.
class Assembly {
 public:
  Assembly(std::span<const Step> steps, std::span<const uint32_t> wanted)
      : steps_(steps), readers_(steps.size()), slots_(steps.size()) {
    for (const uint32_t result : wanted) ++readers_[result];
    for (size_t i = steps.size(); i-- > 0;) {
      if (readers_[i] == 0) continue;
      for (const uint32_t operand : operands_of(steps[i])) ++readers_[operand];
    }
    std::vector<uint32_t> order;
    for (uint32_t i = 0; i < steps.size(); ++i) {
      const Operation operation = steps[i].operation;
      if (operation != Operation::argument && readers_[i] == 0) continue;
      if (is_constant(operation)) constants_.push_back(constant_of(steps[i]));
      if (arity(operation) == 0) {
        slots_[i] = slot_count_++;
      } else {
        order.push_back(i);
      }
    }
    uint32_t held = Instruction::nowhere;
    for (size_t k = 0; k < order.size(); ++k) {
      add(order[k], held, k + 1 < order.size() ? &steps[order[k + 1]] : nullptr);
      held = is_function(steps[order[k]].operation) ? Instruction::nowhere : order[k];
    }
    for (size_t k = 0; k < wanted.size(); ++k) results_[k] = slots_[wanted[k]];
  }

  [[nodiscard]] Routine routine() const {
    Routine made{instructions_.data(), instructions_.data() + instructions_.size(),
                 constants_.data(), constants_.size(), slot_count_};
    std::ranges::copy(results_, made.results);
    return made;
  }

  // In units of a simple instruction.
  int cost = 0;

 private:
  // Which operand of `step` the accumulator can supply, if it holds the result of step `held`.
  static std::optional<size_t> position_of(uint32_t held, const Step& step) {
    for (size_t k = 0; k < arity(step.operation) && !is_function(step.operation); ++k) {
      if (step.operands[k] == held && can_hold(step.operation, k)) return k;
    }
    return {};
  }

  [[nodiscard]] unsigned stored_source(uint32_t operand) const {
    return static_cast<unsigned>(is_constant(steps_[operand].operation) ? Source::constant
                                                                        : Source::slot);
  }

  // Loads the first operand if the accumulator has none. A function reads only slots.
  unsigned gather(const Step& step, uint32_t held) {
    if (is_function(step.operation)) return 0;
    const std::optional<size_t> position = position_of(held, step);
    if (const uint32_t first = step.operands[0]; !position) {
      instructions_.push_back(
          {code_of(Operation::load, stored_source(first)), {slots_[first]}, Instruction::nowhere});
    }
    unsigned sources = 0;
    for (size_t k = 0; k < arity(step.operation); ++k) {
      const bool is_held = k == position.value_or(0);
      sources += (is_held ? static_cast<unsigned>(Source::held) : stored_source(step.operands[k])) *
                 source_digit(k);
    }
    return sources;
  }

  void add(uint32_t i, uint32_t held, const Step* following) {
    const Step& step = steps_[i];
    Instruction made{code_of(step.operation, gather(step, held)), {}, Instruction::nowhere};
    for (size_t k = 0; k < arity(step.operation); ++k) {
      const uint32_t operand = step.operands[k];
      made.from[k] = slots_[operand];
      // Slot 0 is the target's, so no result has it.
      const bool has_own_slot = arity(steps_[operand].operation) > 0 && slots_[operand] != 0;
      if (--readers_[operand] == 0 && has_own_slot) free_.push_back(slots_[operand]);
    }
    const bool is_passed_on = readers_[i] == 1 && !is_function(step.operation) &&
                              following != nullptr && position_of(i, *following);
    if (!is_passed_on) {
      if (free_.empty()) free_.push_back(slot_count_++);
      made.to = slots_[i] = free_.back();
      free_.pop_back();
    }
    instructions_.push_back(made);
    cost += about(step).cost;
  }

  std::span<const Step> steps_;
  std::vector<uint32_t> readers_, slots_, free_;
  uint32_t slot_count_ = 0;
  std::vector<Instruction> instructions_;
  std::vector<Constant> constants_;
  Results results_{};
};

struct OwnedFormula : Formula {
  std::vector<Step> steps;
  Results results{};
  size_t predicted = 1;
  std::vector<Assembly> assemblies;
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
      const auto [a, b, c] = step.operands;
      found[i] = about(step).wide(found[a], found[b], found[c]);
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
    require(step.operation != Operation::load, "loads are the assembly's to add");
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
  formula->assemblies.reserve(std::size(formula->by_order));
  for (size_t order = 0; order < std::size(formula->by_order); ++order) {
    for (size_t k = 0; order > 0 && k < predicted; ++k) {
      formula->results[(order == 1 ? grad : hess) + k] = results[2 * k + order];
    }
    // A result that is not wanted names the target, which costs nothing.
    formula->by_order[order] =
        formula->assemblies.emplace_back(formula->steps, formula->results).routine();
  }
  made.loss = std::shared_ptr<const Formula>(formula);
  made.index = first_composed + predicted - 1;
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
