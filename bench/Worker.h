//===- Worker.h - The C++ half of qgemm-suite -------------------*- C++ -*-===//
//
// Each line of standard input is a JSON object, and so is each line of the
// answer. Most requests name a trial with "scheme", "m", "n", "k", "groups"
// and "live_rows". What "do" may be:
//
//   list      the standard shapes of "scheme"
//   describe  a trial's operands; like `list`, it needs no card
//   open      the card, and say what it is and what will run on it
//   compile   the kernels of "trials", each with its "peer", all at once
//   time      "peer" on a trial
//   save      a trial's operands to the files "weights" and "batch"
//
// A failure is answered with "error", and "lost" if the card is now useless to
// this process.
//
//===----------------------------------------------------------------------===//

#ifndef QGEMM_BENCH_WORKER_H
#define QGEMM_BENCH_WORKER_H

#include "llvm/Support/Error.h"

namespace qgemm::bench {

/// Returns at the end of the input.
llvm::Error answerRequests();

} // namespace qgemm::bench

#endif // QGEMM_BENCH_WORKER_H
