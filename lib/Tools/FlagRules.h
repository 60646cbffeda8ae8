//===- FlagRules.h - When a flag means something ----------------*- C++ -*-===//

#ifndef QGEMM_LIB_TOOLS_FLAGRULES_H
#define QGEMM_LIB_TOOLS_FLAGRULES_H

#include "qgemm/Options/Option.h"

#include "llvm/Support/CommandLine.h"

namespace qgemm {

/// As the user writes it, with its dashes.
inline std::string spell(const llvm::cl::Option &flag) {
  return (flag.ArgStr.size() == 1 ? "-" : "--") + flag.ArgStr.str();
}

/// Empty for null.
inline std::string spell(const llvm::cl::Option *flag) {
  return flag ? spell(*flag) : "";
}
inline std::string spell(const Option *option) {
  return option ? option->spell() : "";
}

/// The first of `flags` that was given, or null.
inline const llvm::cl::Option *
findGiven(std::initializer_list<const llvm::cl::Option *> flags) {
  for (const llvm::cl::Option *flag : flags)
    if (flag && flag->getNumOccurrences() != 0)
      return flag;
  return nullptr;
}

} // namespace qgemm

#endif // QGEMM_LIB_TOOLS_FLAGRULES_H
