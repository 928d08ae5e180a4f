// Reads strings and bytes in place, through Arrow's C stream interface.
#pragma once

#include <deque>

#include "runtime/labels.hpp"

namespace fusedloss {

// The interface fixes the layout of these three.
struct ArrowSchema {
  const char *format, *name, *metadata;
  int64_t flags, n_children;
  ArrowSchema **children, *dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  int64_t length, null_count, offset, n_buffers, n_children;
  const void** buffers;
  ArrowArray **children, *dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

struct ArrowArrayStream {
  int (*get_schema)(ArrowArrayStream*, ArrowSchema*);
  int (*get_next)(ArrowArrayStream*, ArrowArray*);
  const char* (*get_last_error)(ArrowArrayStream*);
  void (*release)(ArrowArrayStream*);
  void* private_data;
};

// Holds all the chunks of a stream, which must have no nulls. What is malformed is an
// std::invalid_argument, here or when its row is read.
class ArrowText {
 public:
  explicit ArrowText(ArrowArrayStream& stream);

  [[nodiscard]] const LabelColumn<Text>& column() const { return column_; }
  [[nodiscard]] bool is_binary() const { return binary_; }

 private:
  template <class Struct>
  struct Owned : Struct {
    Owned() : Struct{} {}
    Owned(const Owned&) = delete;
    Owned& operator=(const Owned&) = delete;
    ~Owned() {
      if (this->release != nullptr) this->release(this);
    }
  };

  std::deque<Owned<ArrowArray>> chunks_;
  LabelColumn<Text> column_;
  bool binary_ = false;
};

}  // namespace fusedloss
