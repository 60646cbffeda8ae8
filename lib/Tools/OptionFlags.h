//===- OptionFlags.h - Options as a tool's flags ----------------*- C++ -*-===//

#ifndef QGEMM_LIB_TOOLS_OPTIONFLAGS_H
#define QGEMM_LIB_TOOLS_OPTIONFLAGS_H

#include "qgemm/Options/Option.h"

#include "llvm/Support/CommandLine.h"

namespace qgemm {

using OptionFlags = std::vector<std::unique_ptr<llvm::cl::Option>>;

/// For each option, a flag that sets it.
OptionFlags makeFlags(const OptionList &list);

} // namespace qgemm

#endif // QGEMM_LIB_TOOLS_OPTIONFLAGS_H
