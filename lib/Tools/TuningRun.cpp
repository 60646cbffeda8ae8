//===- TuningRun.cpp - Tuning each product of a request -------------------===//

#include "TuningRun.h"

#include "qgemm/Reference/LiveRows.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Tuner/TuningFile.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/WithColor.h"

using namespace llvm;
using namespace qgemm;

Expected<TuningRun> TuningRun::create(const Request &request,
                                      ArrayRef<Operands> operands,
                                      StringRef path) {
  if (request.products.empty())
    return makeInputError("--tune needs a product, and the problem has none");
  TuningRun run;
  run.path = path;
  for (const Product &product : request.products) {
    if (LiveRows(operands[product.step]).count() == 0)
      return makeInputError("--tune needs a live row to time");
    run.jobs.push_back({product});
  }
  if (Error error = TuningFile::checkStorable(path))
    return error;
  return run;
}

Error TuningRun::tune(Device &device, ArrayRef<Operands> operands,
                      Request &request) {
  card = getCard(device).value_or(TunedCard());
  for (auto &[product, journal, result] : jobs) {
    if (Error error =
            Journal::open(path, card, product.subject).moveInto(journal))
      return error;
    Expected<std::unique_ptr<Timer>> timer =
        createCardTimer(device, product.subject, operands[product.step]);
    if (!timer)
      return timer.takeError();
    if (Error error =
            qgemm::tune(product.subject, **timer, journal).moveInto(result))
      return error;
    for (const std::string &refusal : result.refused)
      WithColor::warning() << "cannot try " << refusal << '\n';
    request.options.kernelSchedules[product.name] = result.schedule;
  }
  return Error::success();
}

std::optional<Tuning> TuningRun::getResult(size_t step) const {
  for (const Job &job : jobs)
    if (job.product.step == step)
      return job.result;
  return std::nullopt;
}

Error TuningRun::keep() const {
  for (const auto &[product, journal, result] : jobs)
    if (Error error = TuningFile::store(path, card, product.subject,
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
