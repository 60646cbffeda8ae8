//===- Nesting.cpp - How deeply MLIR's parser would recurse ---------------===//
//
// A level is a bracket, an operator of an affine expression, or one inside an
// alias that is used.
//
//===----------------------------------------------------------------------===//

#include "Nesting.h"

#include "qgemm/Support/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace llvm;
using namespace qgemm;

static bool isInName(char character) {
  return isAlnum(character) || StringRef("_$.").contains(character);
}

static size_t measureToken(StringRef text) {
  if (text.starts_with("//"))
    return text.find_first_of("\n\r");
  if (text.starts_with("->") || text.starts_with("<="))
    return 2;
  if (text.front() == '"') {
    size_t end = 1;
    while (end < text.size() && text[end] != '"' && text[end] != '\n')
      end += text[end] == '\\' ? 2 : 1;
    return end + 1;
  }
  // The name of an alias may have dashes.
  if (text.front() == '#' || text.front() == '!')
    return text.find_if([](char c) { return !isInName(c) && c != '-'; }, 1);
  return isAlpha(text.front()) ? text.find_if_not(isInName) : 1;
}

Error qgemm::checkNesting(StringRef name, StringRef text) {
  constexpr int limit = 256;
  constexpr StringLiteral openers = "([{<";
  constexpr StringLiteral closers = ")]}>";
  struct Bracket {
    char closer;
    int depth;
  };
  SmallVector<Bracket> open{{0, 0}};
  int depth = 0;
  StringMap<int> aliases;
  // That of the alias which is being defined.
  int *defined = nullptr;
  for (StringRef rest = text; !(rest = rest.ltrim()).empty();) {
    StringRef token = rest.take_front(measureToken(rest));
    rest = rest.drop_front(token.size());
    int inside = 0;
    if (size_t kind = openers.find(token);
        token.size() == 1 && kind != StringRef::npos) {
      open.push_back({closers[kind], ++depth});
    } else if (token.front() == open.back().closer && open.size() > 1) {
      depth = open.pop_back_val().depth - 1;
    } else if (token == "," || token == "=") {
      depth = open.back().depth;
    } else if (is_contained({"+", "-", "*", "floordiv", "ceildiv", "mod"},
                            token)) {
      ++depth;
    } else if (token.front() == '#' || token.front() == '!') {
      int &own = aliases[token];
      if (open.size() == 1 && rest.ltrim().starts_with("="))
        *(defined = &own) = 0;
      else if (defined == &own)
        defined = nullptr;
      inside = own;
    }
    if (defined)
      *defined = std::max(*defined, depth + inside);
    if (depth + inside > limit)
      return makeInputError(
          "{0} nests too deeply: line {1} passes the limit, a depth of {2}",
          name, text.drop_back(rest.size()).count('\n') + 1, limit);
  }
  return Error::success();
}
