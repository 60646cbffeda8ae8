//===- Knobs.h - A schedule as named values ---------------------*- C++ -*-===//

#ifndef QGEMM_JIT_KNOBS_H
#define QGEMM_JIT_KNOBS_H

#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"

#include <string>

namespace qgemm {

/// A view of a schedule's text, which is as the compiler prints it. It knows no
/// knob by name, so a new one is tuned as soon as the search varies it.
class Knobs {
public:
  struct Knob {
    llvm::StringRef name;
    llvm::StringRef value;

    bool operator==(const Knob &) const = default;
  };

  explicit Knobs(llvm::StringRef text);

  /// Empty if the knob is left out.
  llvm::StringRef get(llvm::StringRef name) const;
  /// Whether each of `part`'s knobs has the same value here.
  bool includes(const Knobs &part) const;
  /// The text, with another value for one knob.
  std::string replace(llvm::StringRef name, llvm::StringRef value) const;

  llvm::StringRef getText() const { return text; }
  auto begin() const { return knobs.begin(); }
  auto end() const { return knobs.end(); }

private:
  llvm::StringRef text;
  llvm::SmallVector<Knob, 16> knobs;
};

} // namespace qgemm

#endif // QGEMM_JIT_KNOBS_H
