//===- Knobs.cpp - A schedule as named values -----------------------------===//

#include "qgemm/Jit/Knobs.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Twine.h"

using namespace llvm;
using namespace qgemm;

Knobs::Knobs(StringRef text) : text(text) {
  while (!text.empty()) {
    auto [name, rest] = text.split(" = ");
    size_t end = rest.find(", ", rest.starts_with('[') ? rest.find(']') : 0);
    knobs.push_back({name, rest.take_front(end)});
    text = rest.substr(end).substr(2);
  }
}

StringRef Knobs::get(StringRef name) const {
  const Knob *knob =
      find_if(knobs, [&](const Knob &other) { return other.name == name; });
  return knob == knobs.end() ? StringRef() : knob->value;
}

bool Knobs::includes(const Knobs &part) const {
  return all_of(part, [&](Knob knob) { return is_contained(knobs, knob); });
}

std::string Knobs::replace(StringRef name, StringRef value) const {
  StringRef old = get(name);
  assert(!old.empty() && "the knob is left out");
  size_t start = old.data() - text.data();
  return (text.take_front(start) + value + text.drop_front(start + old.size()))
      .str();
}
