//===- Site.cpp - Who executes what, for messages -------------------------===//

#include "Site.h"

#include "llvm/Support/FormatVariadic.h"

using namespace qgemm::sim;

std::string Site::describe() const {
  int first = warp * warpSize + llvm::countr_zero(lanes);
  int last = warp * warpSize + llvm::bit_width(lanes) - 1;
  std::string threads =
      first == last ? llvm::formatv("thread {0}", first).str()
                    : llvm::formatv("threads {0}-{1}", first, last).str();
  return llvm::formatv("\n  block {0}, {1}: {2}", block, threads,
                       sim::describe(instruction->op));
}

llvm::Error Site::fault(FaultKind kind, const llvm::Twine &message) const {
  return llvm::make_error<Fault>(kind, message.str() + describe());
}

llvm::Error Site::fault(FaultKind kind, const llvm::Twine &message,
                        const Site &earlier) const {
  return llvm::make_error<Fault>(kind, message.str() + describe() + "\nafter" +
                                           earlier.describe());
}
