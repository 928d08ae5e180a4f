#include "runtime/history.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <utility>
#include <vector>

#include "kernels/summaries.hpp"
#include "platform/buffers.hpp"
#include "platform/threads.hpp"

namespace fusedloss {
namespace {

constexpr size_t rows_a_task = 1 << 16;

struct Range {
  size_t begin = 0, end = 0;
  [[nodiscard]] size_t size() const { return end - begin; }
};

struct Point {
  int32_t time;
  double value;
};

// Some rows of the history where they lie. It reads as a span of points does.
struct InPlace {
  const int32_t* times;
  const double* values;
  size_t count;

  Point operator[](size_t i) const { return {times[i], values[i]}; }
  [[nodiscard]] size_t size() const { return count; }
};

Range part_of(size_t size, size_t part, size_t parts) {
  return {size * part / parts, size * (part + 1) / parts};
}

size_t checked(int32_t series, size_t count) {
  if (static_cast<size_t>(series) >= count) throw std::invalid_argument("a series is out of range");
  return static_cast<size_t>(series);
}

// Each series' rows, if they lie together. Otherwise nothing.
std::vector<Range> runs_of(const History& history) {
  std::vector<Range> runs(history.series_count);
  std::vector<std::atomic<bool>> begun(runs.size());
  std::atomic<bool> scattered = false;
  const size_t parts = history.rows / rows_a_task + 1;
  run_tasks(parts, 0.3 * static_cast<double>(history.rows), [&](Tasks& tasks) {
    const int32_t* const series = history.series;
    while (const auto task = tasks.next()) {
      const Range part = part_of(history.rows, *task, parts);
      for (size_t row = part.begin; row < part.end && !scattered;) {
        const size_t number = checked(series[row], runs.size());
        const bool begins = row == 0 || series[row - 1] != series[row];
        if (begins && begun[number].exchange(true)) {
          scattered = true;
          break;
        }
        // The task in which a run begins follows it to its end.
        const int32_t* const limit = series + (begins ? history.rows : part.end);
        const auto differs = [same = series[row]](int32_t other) { return other != same; };
        const auto end = static_cast<size_t>(std::find_if(series + row, limit, differs) - series);
        if (begins) runs[number] = {row, end};
        row = end;
      }
    }
  });
  if (scattered) runs.clear();
  return runs;
}

// A stable counting sort by series, so rows that came in order of time stay so.
std::vector<Range> gather(const History& history, Point* points) {
  const size_t count = history.series_count;
  const size_t parts = std::clamp<size_t>(history.rows / std::max(4 * count, rows_a_task), 1,
                                          static_cast<size_t>(thread_limit()));
  std::vector<size_t> places(parts * count);
  const auto for_parts = [&](double nanoseconds, const auto& step) {
    run_tasks(parts, nanoseconds * static_cast<double>(history.rows), [&](Tasks& tasks) {
      while (const auto task = tasks.next()) {
        step(history, part_of(history.rows, *task, parts), places.data() + *task * count);
      }
    });
  };
  for_parts(1, [](const History rows, Range part, size_t* tallies) {
    for (size_t row = part.begin; row < part.end; ++row) {
      ++tallies[checked(rows.series[row], rows.series_count)];
    }
  });
  std::vector<Range> ranges(count);
  for (size_t series = 0, place = 0; series < count; ++series) {
    ranges[series].begin = place;
    for (size_t part = 0; part < parts; ++part) {
      place += std::exchange(places[part * count + series], place);
    }
    ranges[series].end = place;
  }
  for_parts(5, [points](const History rows, Range part, size_t* next) {
    constexpr size_t ahead = 32;
    for (size_t row = part.begin; row < part.end; ++row) {
      if (row + ahead < part.end) __builtin_prefetch(points + next[rows.series[row + ahead]], 1);
      points[next[rows.series[row]]++] = {rows.times[row], rows.values[row]};
    }
  });
  return ranges;
}

// The first point that is no later than the one before it, or the size.
template <class Points>
size_t rising_until(const Points& points) {
  size_t i = 1;
  while (i < points.size() && points[i].time > points[i - 1].time) ++i;
  return std::min(i, points.size());
}

// Deals the points into buckets of equal duration, which sorts evenly spaced times in one step.
class TimeSorter {
 public:
  template <class Points>
  std::span<const Point> sorted(const Points& points) {
    const size_t size = points.size();
    int32_t first = points[0].time;
    int32_t last = first;
    for (size_t i = 1; i < size; ++i) {
      first = std::min(first, points[i].time);
      last = std::max(last, points[i].time);
    }
    const auto span = static_cast<uint64_t>(int64_t{last} - first);
    sorted_.resize(size);
    if (span + 1 == size && fill_without_gaps(points, first)) return sorted_;
    const auto shift = std::bit_width(span / (2 * size + 1));
    const auto bucket = [&](size_t i) {
      return static_cast<uint64_t>(int64_t{points[i].time} - first) >> shift;
    };
    places_.assign((span >> shift) + 1, 0);
    for (size_t i = 0; i < size; ++i) ++places_[bucket(i)];
    std::exclusive_scan(places_.begin(), places_.end(), places_.begin(), size_t{0});
    for (size_t i = 0; i < size; ++i) sorted_[places_[bucket(i)]++] = points[i];
    size_t begin = 0;
    for (const size_t end : places_) {
      if (end > begin + 1) {
        std::sort(sorted_.data() + begin, sorted_.data() + end,
                  [](const Point& a, const Point& b) { return a.time < b.time; });
      }
      begin = end;
    }
    return sorted_;
  }

 private:
  // Most series have every time between their ends. This fails if one has a time twice instead.
  template <class Points>
  bool fill_without_gaps(const Points& points, int32_t first) {
    for (Point& point : sorted_) point.time = first;
    for (size_t i = 0; i < points.size(); ++i) {
      sorted_[static_cast<size_t>(int64_t{points[i].time} - first)] = points[i];
    }
    return rising_until(sorted_) == sorted_.size();
  }

  std::vector<size_t> places_;
  std::vector<Point> sorted_;
};

// The naive forecast's errors so far, along one series in order of time.
template <class V>
struct Walk {
  size_t season;
  bool omit;
  size_t next = 0, pairs = 0;
  Total<V> absolute{}, squared{};

  // Everything passes by value, so that the sums stay in registers.
  template <class Points>
  friend Walk up_to(int32_t time, Walk walk, const Points points) {
    for (; walk.next < points.size(); ++walk.next) {
      const Point now = points[walk.next];
      if (now.time > time) break;
      if (walk.next < walk.season) continue;
      const double before = points[walk.next - walk.season].value;
      if (walk.omit && std::isunordered(now.value, before)) continue;
      const V error = V(now.value) - V(before);
      walk.absolute.add(abs(error));
      walk.squared.add(error * error);
      ++walk.pairs;
    }
    return walk;
  }
};

double rounded_away_from_zero(Wide x) {
  const double rounded = to_double(x);
  return rounded == 0 && x > Wide(0.0) ? std::numeric_limits<double>::denorm_min() : rounded;
}

struct Scorer {
  const Cutoffs& cutoffs;
  size_t season;
  bool omit;
  NaiveErrors* errors;

  // Each cutoff's errors depend only on the points up to it, even in their last bits.
  template <class Points>
  Flaw score(const Points& points, Range own) const {
    Walk<Scalar<double>> walk{season, omit};
    Walk<Wide> wide{season, omit};
    for (size_t k = own.begin; k < own.end; ++k) {
      walk = up_to(cutoffs.times[k], walk, points);
      const double absolute = walk.absolute.sum().number;
      const double squared = walk.squared.sum().number;
      if (walk.pairs == 0) {
        errors[k] = {not_a_number, not_a_number, not_a_number};
      } else if (absolute == 0 || (squared > 0x1p-900 && squared < 0x1p1000)) {
        const auto pairs = static_cast<double>(walk.pairs);
        errors[k] = {absolute / pairs, squared / pairs, std::sqrt(squared / pairs)};
      } else if (std::isnan(absolute)) {
        errors[k] = {absolute, absolute, absolute};
      } else {
        wide = up_to(cutoffs.times[k], wide, points);
        errors[k] = means_of(wide);
      }
    }
    // A missing value spoils the sums, unless the history is too short to pair every point.
    if (!omit && own.size() > 0 &&
        (walk.next / 2 < season || std::isnan(walk.absolute.high.number))) {
      for (size_t i = 0; i < walk.next; ++i) {
        if (std::isnan(points[i].value)) return {Flaw::Kind::missing_value, points[i].time};
      }
    }
    return {Flaw::Kind::none, 0};
  }

  static NaiveErrors means_of(const Walk<Wide>& walk) {
    if (!(walk.absolute.sum() < Wide(infinity))) return {not_a_number, not_a_number, not_a_number};
    const Wide pairs = static_cast<double>(walk.pairs);
    const Wide mse = walk.squared.sum() / pairs;
    return {rounded_away_from_zero(walk.absolute.sum() / pairs), rounded_away_from_zero(mse),
            rounded_away_from_zero(sqrt(mse))};
  }

  template <class Points>
  Flaw score_in_any_order(const Points& points, Range own, TimeSorter& sorter) const {
    if (rising_until(points) == points.size()) return score(points, own);
    const std::span<const Point> sorted = sorter.sorted(points);
    const size_t repeat = rising_until(sorted);
    const Flaw flaw = score(sorted, own);
    return repeat < sorted.size() ? Flaw{Flaw::Kind::time_twice, sorted[repeat].time} : flaw;
  }
};

std::vector<Range> cutoffs_by_series(const Cutoffs& cutoffs, size_t series_count) {
  std::vector<Range> ranges(series_count);
  for (size_t k = 0; k < cutoffs.count; ++k) {
    Range& range = ranges[checked(cutoffs.series[k], series_count)];
    if (range.size() == 0) {
      range.begin = k;
    } else if (range.end != k || cutoffs.times[k] < cutoffs.times[k - 1]) {
      throw std::invalid_argument("the cutoffs are out of order");
    }
    range.end = k + 1;
  }
  return ranges;
}

}  // namespace

void naive_errors(const History& history, const Cutoffs& cutoffs, size_t season, bool omit,
                  NaiveErrors* errors, Flaw* flaws) {
  const size_t count = history.series_count;
  const std::vector<Range> asked = cutoffs_by_series(cutoffs, count);
  std::vector<Range> ranges = runs_of(history);
  std::unique_ptr<Point[]> gathered;
  if (ranges.size() != count) {
    gathered = std::make_unique_for_overwrite<Point[]>(history.rows);
    prefer_huge_pages(gathered.get(), history.rows * sizeof(Point));
    ranges = gather(history, gathered.get());
  }
  const Scorer scorer{cutoffs, season, omit, errors};
  const size_t parts = std::min(count, history.rows / rows_a_task + 1);
  run_tasks(parts, 2 * static_cast<double>(history.rows), [&](Tasks& tasks) {
    TimeSorter sorter;
    while (const auto task = tasks.next()) {
      const Range part = part_of(count, *task, parts);
      for (size_t series = part.begin; series < part.end; ++series) {
        const Range rows = ranges[series];
        const auto score = [&](const auto& points) {
          return scorer.score_in_any_order(points, asked[series], sorter);
        };
        flaws[series] =
            gathered ? score(std::span<const Point>(gathered.get() + rows.begin, rows.size()))
                     : score(InPlace{history.times + rows.begin, history.values + rows.begin,
                                     rows.size()});
      }
    }
  });
}

}  // namespace fusedloss
