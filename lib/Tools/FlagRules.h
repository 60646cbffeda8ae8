//===- FlagRules.h - When a flag means something ----------------*- C++ -*-===//

#ifndef QGEMM_LIB_TOOLS_FLAGRULES_H
#define QGEMM_LIB_TOOLS_FLAGRULES_H

#include "qgemm/Support/Error.h"

#include "llvm/Support/CommandLine.h"

namespace qgemm {

/// As the user writes it, with its dashes.
inline std::string spell(const llvm::cl::Option &flag) {
  return (flag.ArgStr.size() == 1 ? "-" : "--") + flag.ArgStr.str();
}

/// The first of `flags` that was given, or null.
inline const llvm::cl::Option *
findGiven(std::initializer_list<const llvm::cl::Option *> flags) {
  for (const llvm::cl::Option *flag : flags)
    if (flag && flag->getNumOccurrences() != 0)
      return flag;
  return nullptr;
}

/// Something that a scheme may have.
struct Need {
  bool isMet;
  llvm::StringRef what;
};

struct Rule {
  const llvm::cl::Option &flag;
  Need need;
  /// The rule is for these values of the flag only, or else for all.
  llvm::StringRef values = "";
  bool applies = true;
};

/// Refuses the first given flag whose need is not met.
inline llvm::Error checkRules(llvm::StringRef scheme,
                              std::initializer_list<Rule> rules) {
  for (const auto &[flag, need, values, applies] : rules)
    if (flag.getNumOccurrences() != 0 && applies && !need.isMet)
      return makeInputError(
          "{0}{1} needs {2}, which scheme '{3}' does not have", spell(flag),
          values, need.what, scheme);
  return llvm::Error::success();
}

} // namespace qgemm

#endif // QGEMM_LIB_TOOLS_FLAGRULES_H
