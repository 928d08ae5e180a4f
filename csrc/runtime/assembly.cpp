#include "runtime/assembly.hpp"

#include <algorithm>
#include <functional>
#include <optional>
#include <tuple>

#include "runtime/require.hpp"

namespace fusedloss {
namespace {

#define FL_COST(name, form, cost, ...) cost,
constexpr int costs[] = {FL_OPERATIONS(FL_COST)};
#undef FL_COST

constexpr uint32_t no_step = ~uint32_t{0};

std::span<const uint32_t> operands_of(const Step& step) {
  return {step.operands, arity(step.operation)};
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

// A bit for each argument that, where it is not finite, makes the step so too.
unsigned arguments_shown_by(std::span<const Step> steps, uint32_t last) {
  std::vector<unsigned> shown(last + 1);
  for (uint32_t i = 0; i <= last; ++i) {
    const uint32_t* const from = steps[i].operands;
    switch (steps[i].operation) {
      using enum Operation;
      case argument:
        shown[i] = 1U << i;
        break;
      case add:
      case subtract:
      case multiply:
        shown[i] = shown[from[0]] | shown[from[1]];
        break;
      case divide:
      case doubt:
      case absolute:
      case square:
      case sqrt:
      case log:
      case log1p:
        shown[i] = shown[from[0]];
        break;
      case where:
        shown[i] = shown[from[1]] & shown[from[2]];
        break;
      default:
        break;
    }
  }
  return shown[last];
}

// A step to work out, or a move that reads one.
struct Action {
  Step step;
  uint32_t gives = no_step, to = 0;
  size_t held_operand = most_operands;
};

// Puts the steps in order, depth first, so that most find an operand in the accumulator. It
// watches each argument that could be missing or infinite while the value is finite.
class Schedule {
 public:
  Schedule(std::span<const Step> steps, std::span<const Output> outputs)
      : steps_(steps.begin(), steps.end()),
        depths_(steps.size()),
        readers_(steps.size()),
        is_done_(steps.size()) {
    const unsigned shown = arguments_shown_by(steps, outputs.front().step);
    for (size_t i = 0; i < steps.size(); ++i) {
      is_done_[i] = arity(steps[i].operation) == 0;
      if (steps[i].operation == Operation::argument) is_watched_.push_back((shown >> i & 1) != 0);
      for (const uint32_t operand : operands_of(steps[i])) {
        depths_[i] = std::max(depths_[i], depths_[operand] + 1);
      }
    }
    for (const Output& output : outputs) ++readers_[output.step];
    for (size_t i = steps.size(); i-- > 0;) {
      if (readers_[i] == 0) continue;
      for (const uint32_t operand : operands_of(steps[i])) ++readers_[operand];
    }
    for (Step& step : steps_) fuse(step);
    for (const auto& [result, step] : outputs) {
      reach(step);
      const Operation put = result == value ? Operation::put_value : Operation::put_derivative;
      actions.push_back({{put, {step}}, no_step, static_cast<uint32_t>(result)});
    }
    for (uint32_t k = 0; k < is_watched_.size(); ++k) {
      if (!is_watched_[k]) actions.push_back({{Operation::watch, {k}}});
    }
  }

  std::vector<Action> actions;

 private:
  // A product of two results that wait anyway need not wait itself. It is rounded all the same.
  void fuse(Step& step) const {
    using enum Operation;
    const auto waits = [&](uint32_t k) { return readers_[k] > 1 || depths_[k] == 0; };
    const auto fuse_as = [&](Operation fused, uint32_t other, uint32_t term) {
      const uint32_t* const factors = steps_[term].operands;
      if (steps_[term].operation == multiply && !waits(term) && waits(factors[0]) &&
          waits(factors[1])) {
        step = {fused, {other, factors[0], factors[1]}};
      }
    };
    const uint32_t a = step.operands[0];
    const uint32_t b = step.operands[1];
    if (step.operation == product) step.operation = multiply;
    if (step.operation == subtract) fuse_as(subtract_product, a, b);
    if (step.operation == add) fuse_as(add_product, a, b);
    if (step.operation == add) fuse_as(add_product, b, a);
  }

  // An operand that must wait for other readers anyway goes first, and then the deepest, so that
  // few results wait at a time.
  void reach(uint32_t goal) {
    for (std::vector<uint32_t> path{goal}; !is_done_[goal];) {
      const uint32_t first = std::ranges::max(operands_of(steps_[path.back()]), {}, [&](size_t k) {
        return std::tuple(!is_done_[k], readers_[k] > 1, depths_[k]);
      });
      if (is_done_[first]) {
        append(path.back());
        path.pop_back();
      } else {
        path.push_back(first);
      }
    }
  }

  void append(uint32_t i) {
    const Step& step = steps_[i];
    actions.push_back({step, i});
    is_done_[i] = true;
    // A difference or a product shows whether two arguments are finite, with no second load.
    const uint32_t a = step.operands[0];
    const uint32_t b = step.operands[1];
    if ((step.operation == Operation::subtract || step.operation == Operation::multiply) &&
        std::max(a, b) < is_watched_.size() && !(is_watched_[a] && is_watched_[b])) {
      actions.push_back({{Operation::watch, {i}}});
      is_watched_[a] = is_watched_[b] = true;
    }
  }

  std::vector<Step> steps_;
  std::vector<uint32_t> depths_, readers_;
  std::vector<bool> is_done_, is_watched_;
};

// Where a step's result waits for the actions that don't find it in the accumulator.
struct Home {
  size_t made = 0, last_read = 0, reads = 0;
  Source source = Source::slot;
  uint32_t slot = 0;
};

class Assembler {
 public:
  Assembler(std::span<const Step> steps, std::span<const Action> actions, bool with_spares)
      : steps_(steps), homes_(steps.size()) {
    for (const Action& action : actions) follow_accumulator(action);
    place_inputs();
    if (with_spares) lend_spares();
    for (size_t time = 0; time < actions_.size(); ++time) write(time);
    made.instructions.push_back({code_of({Operation::finish})});
  }

  Assembly made;

 private:
  // Finds the operand that the accumulator supplies, after a load if need be.
  void follow_accumulator(Action action) {
    const Operation operation = action.step.operation;
    const std::string_view form = form_of(operation);
    for (size_t k = form.size(); k-- > 0;) {
      if (action.step.operands[k] == held_ && allows(form[k], Source::held))
        action.held_operand = k;
    }
    if (action.held_operand == most_operands && !is_in_memory(operation)) {
      held_ = action.step.operands[0];
      note({{Operation::load, {held_}}});
      action.held_operand = 0;
    }
    note(action);
    if (operation != Operation::watch) held_ = is_in_memory(operation) ? no_step : action.gives;
  }

  void note(const Action& action) {
    for (size_t k = 0; k < arity(action.step.operation); ++k) {
      if (k == action.held_operand) continue;
      Home& home = homes_[action.step.operands[k]];
      home.last_read = actions_.size();
      ++home.reads;
    }
    if (action.gives != no_step) homes_[action.gives].made = actions_.size();
    actions_.push_back(action);
  }

  void place_inputs() {
    for (size_t i = 0; i < steps_.size(); ++i) {
      if (is_constant(steps_[i].operation) && homes_[i].reads > 0) {
        made.constants.push_back(constant_of(steps_[i]));
        homes_[i].source = Source::constant;
      } else if (steps_[i].operation != Operation::argument) {
        continue;
      }
      homes_[i].slot = made.slot_count++;
    }
  }

  // They go first to the results that save the most loads and stores for the time that they stay.
  void lend_spares() {
    std::vector<Home*> waiting;
    std::vector<bool> by_functions;
    for (const Action& action : actions_) {
      by_functions.push_back(is_function(action.step.operation));
      if (action.gives != no_step && homes_[action.gives].reads > 0 &&
          !is_in_memory(action.step.operation)) {
        waiting.push_back(&homes_[action.gives]);
      }
    }
    std::ranges::stable_sort(waiting, std::greater{}, [](const Home* home) {
      return static_cast<double>(home->reads + 1) /
             static_cast<double>(home->last_read - home->made);
    });
    for (const Source spare : {Source::first_spare, Source::second_spare}) {
      std::vector<bool> is_taken = by_functions;
      for (Home* home : waiting) {
        const auto from = is_taken.begin() + static_cast<ptrdiff_t>(home->made) + 1;
        const auto to = is_taken.begin() + static_cast<ptrdiff_t>(home->last_read) + 1;
        if (home->source != Source::slot || std::find(from, to, true) != to) continue;
        std::fill(from, to, true);
        home->source = spare;
      }
    }
  }

  void write(size_t time) {
    const Action& action = actions_[time];
    const Operation operation = action.step.operation;
    Pattern pattern{operation};
    Instruction instruction{.to = action.to};
    for (size_t k = 0; k < arity(operation); ++k) {
      const uint32_t operand = action.step.operands[k];
      Home& home = homes_[operand];
      if (k == action.held_operand) {
        pattern.sources[k] = Source::held;
        continue;
      }
      if (!is_in_memory(operation)) pattern.sources[k] = home.source;
      instruction.from[k] = home.slot;
      if (--home.reads == 0 && home.source == Source::slot &&
          arity(steps_[operand].operation) > 0) {
        free_.push_back(home.slot);
      }
    }
    instruction.code = code_of(pattern);
    if (is_in_memory(operation)) instruction.to = homes_[action.gives].slot = take_slot();
    made.instructions.push_back(instruction);
    made.cost += costs[static_cast<size_t>(operation)];
    if (action.gives != no_step && !is_in_memory(operation)) send_home(homes_[action.gives]);
  }

  void send_home(Home& home) {
    if (home.reads == 0) return;
    Operation move = Operation::store;
    if (home.source == Source::slot) {
      home.slot = take_slot();
    } else {
      move = home.source == Source::first_spare ? Operation::keep_first : Operation::keep_second;
    }
    made.instructions.push_back({.code = code_of({move, {Source::held}}), .to = home.slot});
  }

  uint32_t take_slot() {
    if (free_.empty()) return made.slot_count++;
    const uint32_t slot = free_.back();
    free_.pop_back();
    return slot;
  }

  static uint32_t code_of(const Pattern& pattern) {
    const Pattern* const end = patterns.all + patterns.count;
    const auto [first, last] =
        std::ranges::equal_range(patterns.all, end, pattern.operation, {}, &Pattern::operation);
    const Pattern* const found = std::find(first, last, pattern);
    require(found != last, "a step's operands fit its operation's form");
    return static_cast<uint32_t>(found - patterns.all);
  }

  std::span<const Step> steps_;
  std::vector<Action> actions_;
  std::vector<Home> homes_;
  std::vector<uint32_t> free_;
  uint32_t held_ = no_step;
};

}  // namespace

Assembly assemble(std::span<const Step> steps, std::span<const Output> outputs, bool with_spares) {
  return Assembler(steps, Schedule(steps, outputs).actions, with_spares).made;
}

}  // namespace fusedloss
