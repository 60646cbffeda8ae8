//===- TuningRun.cpp - Tuning each GEMM of a request -------------------===//

#include "TuningRun.h"

#include "qgemm/Jit/TuningFile.h"
#include "qgemm/Reference/LiveRows.h"
#include "qgemm/Support/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/WithColor.h"

using namespace llvm;
using namespace qgemm;

Expected<TuningRun> TuningRun::create(const Request &request,
                                      ArrayRef<Operands> operands,
                                      StringRef path) {
  if (request.gemms.empty())
    return makeInputError("--tune needs a GEMM, and the problem has none");
  TuningRun run;
  run.path = path;
  for (const GemmStep &gemm : request.gemms) {
    if (LiveRows(operands[gemm.step]).count() == 0)
      return makeInputError("--tune needs a live row to time");
    run.jobs.push_back({gemm});
  }
  if (Error error = TuningFile::checkStorable(path))
    return error;
  return run;
}

Error TuningRun::tune(Device &device, ArrayRef<Operands> operands,
                      Request &request) {
  card = getCard(device).value_or(TunedCard());
  for (auto &[gemm, journal, result] : jobs) {
    if (Error error = Journal::open(path, card, gemm.subject).moveInto(journal))
      return error;
    Expected<std::unique_ptr<Timer>> timer =
        createCardTimer(device, gemm.subject, operands[gemm.step]);
    if (!timer)
      return timer.takeError();
    if (Error error =
            qgemm::tune(gemm.subject, **timer, journal).moveInto(result))
      return error;
    for (const std::string &refusal : result.refused)
      WithColor::warning() << "cannot try " << refusal << '\n';
    request.options.kernelSchedules[gemm.name] = result.schedule;
  }
  return Error::success();
}

std::optional<Tuning> TuningRun::getResult(size_t step) const {
  for (const Job &job : jobs)
    if (job.gemm.step == step)
      return job.result;
  return std::nullopt;
}

Error TuningRun::keep() const {
  for (const auto &[gemm, journal, result] : jobs)
    if (Error error = TuningFile::store(path, card, gemm.subject,
                                        result.schedule, result.microseconds))
      return error;
  for (const Job &job : jobs)
    if (Error error = job.journal.discard())
      return error;
  return Error::success();
}

Error TuningRun::checkCandidates() const {
  std::vector<std::string> wrong;
  for (const Job &job : jobs)
    append_range(wrong, job.result.wrong);
  if (wrong.empty())
    return Error::success();
  return makeRunFailure("these candidates were wrong, and were not kept:\n{0}",
                        join(wrong, "\n"));
}
