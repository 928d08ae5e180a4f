#include "runtime/labels.hpp"

#include <array>
#include <numeric>
#include <optional>

#include "platform/threads.hpp"
#include "runtime/label_sort.hpp"
#include "runtime/label_table.hpp"

namespace fusedloss {
namespace {

constexpr size_t block_size = 256;
constexpr size_t task_size = 128 * block_size;
constexpr auto relaxed = std::memory_order_relaxed;

// Calls `make_worker()` on each thread, and its result on each of that thread's blocks of rows.
template <class MakeWorker>
void for_each_block(size_t rows, double nanoseconds_a_row, const MakeWorker& make_worker) {
  const auto work = [&](Tasks& tasks) {
    auto worker = make_worker();
    while (const auto task = tasks.next()) {
      const size_t end = std::min(rows, (*task + 1) * task_size);
      for (size_t start = *task * task_size; start < end; start += block_size) {
        worker(start, std::min(block_size, end - start));
      }
    }
  };
  run_tasks((rows + task_size - 1) / task_size, nanoseconds_a_row * static_cast<double>(rows),
            work);
}

template <class NewCode>
void recode_by(std::span<Code> codes, const NewCode& new_code) {
  for_each_block(codes.size(), 0.5, [&] {
    return [codes, new_code](size_t start, size_t size) {
      for (Code& code : codes.subspan(start, size)) code = new_code(static_cast<uint32_t>(code));
    };
  });
}

// One thread's way through the shared table.
template <class Label>
class Hasher {
 public:
  using Table = LabelTable<Label>;

  Hasher(const LabelColumn<Label>& column, Table& table, Code* codes)
      : column_(column), table_(table), codes_(codes) {
    follow(typename Table::Writer(table));
  }

  void operator()(size_t start, size_t size) {
    column_.read(start, {labels_.data(), size});
    look_up(size, codes_ + start);
  }

 private:
  void follow(const typename Table::Writer& writer) {
    version_ = writer.latest();
    view_ = writer.view();
  }

  void look_up(size_t count, Code* codes) {
    const size_t doubts = view_.is_large() ? guess<true>(count, codes) : guess<false>(count, codes);
    size_t missed = 0;
    for (const uint16_t i : std::span(doubtful_.data(), doubts)) {
      codes[i] = view_.find(labels_[i], digest_of(labels_[i]));
      if (codes[i] == Table::unknown) doubtful_[missed++] = i;
    }
    if (missed == 0) return;
    typename Table::Writer writer(table_);
    for (const uint16_t i : std::span(doubtful_.data(), missed)) {
      codes[i] = writer.find_or_add(labels_[i], digest_of(labels_[i]));
    }
    follow(writer);
  }

  // Writes a code for each label, and returns how many of them are wrong. Each step has a loop of
  // its own, so that many rows wait at once, for memory or for their multiplications.
  template <bool Large>
  size_t guess(size_t count, Code* __restrict codes) {
    const typename Table::View view = view_;
    std::array<uint64_t, block_size> digests;
    for (size_t i = 0; i < count; ++i) {
      digests[i] = digest_of(labels_[i]);
      if (Large) view.prefetch_slot(digests[i]);
    }
    for (size_t i = 0; i < count; ++i) {
      codes[i] = view.template guess<(Large ? 3 : 1)>(digests[i]);
      if (Large) __builtin_prefetch(&view.label_of(codes[i]));
    }
    if constexpr (Large && std::is_same_v<Label, Text>) {
      if (labels_[0].lies_apart() || labels_[count - 1].lies_apart()) {
        for (size_t i = 0; i < count; ++i) view.label_of(codes[i]).prefetch();
      }
    }
    size_t doubts = 0;
    for (size_t i = 0; i < count; ++i) {
      if (view.label_of(codes[i]) != labels_[i]) doubtful_[doubts++] = static_cast<uint16_t>(i);
    }
    return doubts;
  }

  const LabelColumn<Label>& column_;
  Table& table_;
  std::shared_ptr<typename Table::Version> version_;  // Keeps the view valid.
  typename Table::View view_;
  Code* codes_;
  std::array<Label, block_size> labels_;
  std::array<uint16_t, block_size> doubtful_;
};

template <class Label>
ByLabel<Label> factorise_by_hashing(const LabelColumn<Label>& column, Code* codes) {
  const ByLabel<Label> labels = [&] {
    Label first{};
    column.read(0, {&first, 1});
    LabelTable<Label> table(column.size(), first);
    for_each_block(column.size(), 3, [&] { return Hasher<Label>(column, table, codes); });
    return table.take_labels();
  }();
  const ByLabel<Code> order = sorting_order(std::span<const Label>(labels));
  ByLabel<Code> ranks(order.size());
  ByLabel<Label> sorted(order.size());
  for_each_block(order.size(), 4, [&] {
    return [&](size_t start, size_t size) {
      for (size_t rank = start; rank < start + size; ++rank) {
        const auto code = static_cast<size_t>(order[rank]);
        ranks[code] = static_cast<Code>(rank);
        sorted[rank] = labels[code];
      }
    };
  });
  recode({codes, column.size()}, ranks);
  return sorted;
}

// Evenly spaced words, such as days in nanoseconds.
struct Grid {
  Word first, step;
  size_t points;
};

// A grid takes a byte a point.
bool is_affordable(Word points, size_t rows) {
  return points <= std::min<size_t>(2 * rows + 1024, std::numeric_limits<Code>::max());
}

// From a sample, since each row is checked anyway.
std::optional<Grid> likely_grid(const LabelColumn<Word>& column) {
  constexpr size_t sample_size = 1024;
  const size_t rows = column.size();
  Word last = 0;
  column.read(rows - 1, {&last, 1});
  Word low = last;
  Word high = last;
  Word step = 0;
  // A stride that varies doesn't keep time with any period in the rows.
  const size_t stride = rows / sample_size * 2 + 1;
  for (size_t row = 0, i = 0; row < rows; row += 1 + (++i * golden_ratio >> 32) % stride) {
    Word word = 0;
    column.read(row, {&word, 1});
    low = std::min(low, word);
    high = std::max(high, word);
    const Word distance = std::max(word, last) - std::min(word, last);
    if (step == 0 || distance % step != 0) step = std::gcd(step, distance);
  }
  step = std::max<Word>(step, 1);
  const Word steps = (high - low) / step;
  if (!is_affordable(steps, rows)) return {};
  const Word below = std::min(steps / 64, low / step);
  const Word above = std::min(steps / 64, ~high / step);
  const Word points = below + steps + above + 1;
  if (points > std::numeric_limits<Code>::max()) return {};
  return Grid{low - below * step, step, points};
}

// Writes the words' points as their codes, and marks those. False if a word lies off the grid.
bool place_on_grid(std::span<const Word> words, const Grid grid, std::atomic<uint8_t>* marks,
                   Code* codes) {
  // Multiplying by an odd number's inverse modulo 2^64 divides its multiples, and takes all else
  // beyond their quotients. The rotation does the same for a power of 2.
  const int twos = std::countr_zero(grid.step);
  const Word odd = grid.step >> twos;
  Word inverse = odd;
  while (odd * inverse != 1) inverse *= 2 - odd * inverse;
  for (const Word word : words) {
    const Word point = std::rotr((word - grid.first) * inverse, twos);
    if (point >= grid.points) return false;
    *codes++ = static_cast<Code>(point);
    // Writing each time would pass the cache line from thread to thread.
    if (marks[point].load(relaxed) == 0) marks[point].store(1, relaxed);
  }
  return true;
}

// Numbers the labels by their places on the grid. Nothing, if one lies off it.
std::optional<ByLabel<Word>> factorise_on_grid(const LabelColumn<Word>& column, Code* codes,
                                               const Grid grid) {
  ByLabel<std::atomic<uint8_t>> marks(grid.points);
  std::atomic<bool> off_grid = false;
  for_each_block(column.size(), 1, [&] {
    return [&](size_t start, size_t size) {
      if (off_grid.load(relaxed)) return;
      std::array<Word, block_size> words;
      column.read(start, {words.data(), size});
      if (!place_on_grid({words.data(), size}, grid, marks.data(), codes + start)) {
        off_grid.store(true, relaxed);
      }
    };
  });
  if (off_grid) return {};

  // Each mark becomes its point's rank within a page of 256 points.
  constexpr size_t page = 256;
  ByLabel<Word> labels;
  std::vector<Code> before_page((grid.points + page - 1) / page);
  for (size_t point = 0; point < grid.points; ++point) {
    const auto rank = static_cast<Code>(labels.size());
    if (point % page == 0) before_page[point / page] = rank;
    if (marks[point].load(relaxed) == 0) continue;
    marks[point].store(static_cast<uint8_t>(rank - before_page[point / page]), relaxed);
    labels.push_back(grid.first + point * grid.step);
  }
  if (labels.back() != grid.first + (labels.size() - 1) * grid.step) {
    recode_by({codes, column.size()},
              [pages = before_page.data(), ranks = marks.data()](size_t point) {
                return pages[point / page] + ranks[point].load(relaxed);
              });
  }
  return labels;
}

ByLabel<Word> factorise_each_row(const LabelColumn<Word>& column, Code* codes) {
  if (const auto grid = likely_grid(column)) {
    if (auto labels = factorise_on_grid(column, codes, *grid)) return std::move(*labels);
  }
  return factorise_by_hashing(column, codes);
}

ByLabel<Text> factorise_each_row(const LabelColumn<Text>& column, Code* codes) {
  return factorise_by_hashing(column, codes);
}

// The runs of equal labels among one task's rows, and the row at which each starts.
template <class Label>
struct alignas(cache_line) Runs {
  std::vector<Label> labels;
  std::vector<uint32_t> starts;
  size_t first = 0;  // The number of the first run, among all.
};

// For each task. Nothing, if the runs are so short that they would save no work.
template <class Label>
std::vector<Runs<Label>> find_runs(const LabelColumn<Label>& column) {
  std::vector<Runs<Label>> found((column.size() + task_size - 1) / task_size);
  std::atomic<bool> too_short = false;
  for_each_block(column.size(), 1, [&] {
    return [&](size_t start, size_t size) {
      if (too_short.load(relaxed)) return;
      std::array<Label, block_size> labels;
      column.read(start, {labels.data(), size});
      Runs<Label>& runs = found[start / task_size];
      const size_t done = start % task_size;
      for (size_t i = 0; i < size;) {
        const Label label = labels[i];
        if (i > 0 || done == 0 || label != runs.labels.back()) {
          runs.labels.push_back(label);
          runs.starts.push_back(static_cast<uint32_t>(done + i));
        }
        for (++i; i < size && labels[i] == label;) ++i;
      }
      if (runs.labels.size() > (done + size) / 3 + block_size) too_short.store(true, relaxed);
    };
  });
  if (too_short) found.clear();
  return found;
}

// Numbers one label of each run. Sorted rows then need neither a table nor a sort.
template <class Label>
ByLabel<Label> factorise_runs(std::vector<Runs<Label>>& tasks, size_t rows, Code* codes) {
  ByLabel<Label> labels;
  size_t most = 0;
  for (const Runs<Label>& runs : tasks) most += runs.labels.size();
  labels.reserve(most);
  for (Runs<Label>& runs : tasks) {
    const bool goes_on = !labels.empty() && labels.back() == runs.labels[0];
    runs.first = labels.size() - (goes_on ? 1 : 0);
    labels.insert(labels.end(), runs.labels.begin() + (goes_on ? 1 : 0), runs.labels.end());
    runs.labels = std::vector<Label>();
  }
  ByLabel<Code> by_run(labels.size());
  if (are_rising(labels)) {
    for (size_t i = 0; i < by_run.size(); ++i) by_run[i] = next_code(i);
  } else {
    LabelColumn<Label> column;
    column.add_chunk(labels.size(), [&](size_t start, std::span<Label> to) {
      std::copy_n(labels.data() + start, to.size(), to.data());
    });
    labels = factorise_each_row(column, by_run.data());
  }
  run_tasks(tasks.size(), 0.3 * static_cast<double>(rows), [&](Tasks& mine) {
    while (const auto task = mine.next()) {
      const auto& [_, starts, first] = tasks[*task];
      Code* const own = codes + *task * task_size;
      const size_t size = std::min(task_size, rows - *task * task_size);
      for (size_t i = 0; i < starts.size(); ++i) {
        std::fill(own + starts[i], own + (i + 1 < starts.size() ? starts[i + 1] : size),
                  by_run[first + i]);
      }
    }
  });
  return labels;
}

template <class Label>
ByLabel<Label> factorise_column(const LabelColumn<Label>& column, Code* codes) {
  if (column.size() == 0) return {};
  if (column.size() > 2 * block_size) {
    auto runs = find_runs(column);
    if (!runs.empty()) return factorise_runs(runs, column.size(), codes);
  }
  return factorise_each_row(column, codes);
}

}  // namespace

ByLabel<Word> factorise(const LabelColumn<Word>& column, Code* codes) {
  return factorise_column(column, codes);
}

ByLabel<Text> factorise(const LabelColumn<Text>& column, Code* codes) {
  return factorise_column(column, codes);
}

ByLabel<Word> factorise_pairs(std::span<Code> first, size_t first_count, const Code* second,
                              size_t second_count) {
  if (first.empty()) return {};
  LabelColumn<Word> pairs;
  pairs.add_chunk(first.size(), [=](size_t start, std::span<Word> words) {
    const Word factor = static_cast<uint32_t>(second_count);
    for (size_t i = 0; i < words.size(); ++i) {
      words[i] = static_cast<uint32_t>(first[start + i]) * factor +
                 static_cast<uint32_t>(second[start + i]);
    }
  });
  if (auto runs = find_runs(pairs); !runs.empty()) {
    return factorise_runs(runs, first.size(), first.data());
  }
  const Grid grid{0, 1, first_count * second_count};
  if (!is_affordable(grid.points, first.size())) return factorise_by_hashing(pairs, first.data());
  auto labels = factorise_on_grid(pairs, first.data(), grid);
  if (!labels) throw std::out_of_range("a group code is out of range");
  return std::move(*labels);
}

void recode(std::span<Code> codes, std::span<const Code> by_code) {
  size_t unchanged = 0;
  while (unchanged < by_code.size() && by_code[unchanged] == static_cast<Code>(unchanged))
    ++unchanged;
  if (unchanged == by_code.size()) return;
  recode_by(codes, [by_code](size_t code) {
    if (code >= by_code.size()) throw std::out_of_range("a group code is out of range");
    return by_code[code];
  });
}

void find_first_rows(std::span<const Code> codes, std::span<int64_t> rows) {
  std::ranges::fill(rows, -1);
  // Bits stay in the cache where the rows would not.
  std::vector<bool> seen(rows.size());
  for (size_t row = 0, found = 0; row < codes.size() && found < rows.size(); ++row) {
    const size_t code = static_cast<uint32_t>(codes[row]);
    if (code >= rows.size() || seen[code]) continue;
    seen[code] = true;
    rows[code] = static_cast<int64_t>(row);
    ++found;
  }
}

}  // namespace fusedloss
