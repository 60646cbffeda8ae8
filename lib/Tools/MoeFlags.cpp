//===- MoeFlags.cpp - The flags that make a scheme an MoE layer -----------===//

#include "MoeFlags.h"

#include "FlagRules.h"
#include "qgemm/Compiler/Compiler.h"
#include "qgemm/Support/Error.h"

using namespace llvm;
using namespace qgemm;
using cl::desc;
using cl::value_desc;

MoeFlags::MoeFlags()
    : topK("top-k", value_desc("COUNT"),
           desc("With --scheme and --experts: a whole MoE layer, in which each "
                "of M tokens chooses so many")),
      hidden("hidden-size", value_desc("H"),
             desc("With --top-k: the width of a token")),
      inner("intermediate-size", value_desc("I"),
            desc("With --top-k: the width between the two GEMMs")) {}

std::string MoeFlags::findDependent() const {
  const cl::Option *size = findGiven({&hidden, &inner});
  return size ? spell(size) : spell(options.findGiven());
}

Expected<Source> MoeFlags::resolve(const Scheme &scheme,
                                   const ProblemOptions &changes) const {
  if (!scheme.hasGemm())
    return makeInputError("--top-k needs a GEMM, which scheme '{0}' does not "
                          "have",
                          scheme.name);
  if (const qgemm::Option *option = changes.findGivenForOneGemm())
    return makeInputError("{0} does not go with --top-k", option->spell());
  for (const NumberFlag<int64_t> *size : {&hidden, &inner}) {
    if (!size->isGiven())
      return makeInputError("--top-k needs {0}", spell(*size));
    if (*size < 1 || *size > maxExtent / 2)
      return makeInputError("{0} is {1}, but must be from 1 to {2}",
                            spell(*size), size->getValue(), maxExtent / 2);
  }

  Expected<Problem> gateUp =
      changes.resolve(scheme, options.isGated() ? 2 * inner : inner, hidden);
  if (!gateUp)
    return gateUp.takeError();
  if (gateUp->moeLayout == MoeLayout::None)
    return makeInputError("--top-k goes only with --experts");
  Expected<Problem> down = changes.resolve(scheme, hidden, inner);
  if (!down)
    return down.takeError();
  Expected<MoeProblem> moe = options.resolve(*gateUp, *down, topK);
  if (!moe)
    return moe.takeError();
  if (Error error = toError(moe->checkQuantizers()))
    return error;
  return reprint(moe->write());
}
