//===- Estimate.cpp - The C++ half of the cost model's fit ----------------===//
//
// Holds a sweep's rows, and estimates their times under any constants.
//
// The first line of standard input is a JSON list of rows. The answer is a line
// with the names of the "constants", and the rows' "estimators" and "risks" of
// spills. After that, a request is a double for each constant and a byte for
// each row, and its answer is a double for each row whose byte is not zero.
//
//===----------------------------------------------------------------------===//

#include "Suite.h"

#include "qgemm/Compiler/Session.h"
#include "qgemm/Schedule/AdjustableModel.h"
#include "qgemm/Schedule/CostModel.h"
#include "qgemm/Schedule/Legality.h"
#include "qgemm/Support/Error.h"

#include "llvm/Support/JSON.h"

#include <iostream>

using namespace llvm;
using namespace qgemm;
using namespace qgemm::bench;

namespace {
struct Row {
  const GemmSpec *gemm;
  int64_t m;
  Schedule schedule;
};

/// Owns the GEMMs of its rows.
class RowReader {
public:
  Expected<std::vector<Row>> readRows(StringRef line);

private:
  Expected<Row> readRow(const json::Object &fields);
  Expected<const GemmSpec *> getGemm(const Trial &trial);

  Session session;
  std::map<std::pair<Subject, Shape>, GemmSpec> gemms;
};
} // namespace

/// With the card that it was timed on.
static Expected<Trial> readTrial(const json::Object &fields) {
  Expected<Trial> trial = Trial::read(fields);
  if (!trial)
    return trial;
  if (StringRef arch = fields.getString("arch").value_or(""); !arch.empty())
    trial->target.arch = arch;
  if (int64_t sms = fields.getInteger("sms").value_or(0); sms > 0)
    trial->target.card = {
        static_cast<int>(fields.getInteger("capability").value_or(0)),
        static_cast<int>(sms)};
  if (Error error = trial->check())
    return error;
  return trial;
}

Expected<const GemmSpec *> RowReader::getGemm(const Trial &trial) {
  std::pair key(trial.subject, trial.shape);
  if (!gemms.contains(key)) {
    Session own;
    Expected<GemmSpec> gemm = own.parseGemm(trial.getProblem());
    if (!gemm)
      return gemm.takeError();
    gemms.emplace(key, gemm->getPacked());
  }
  return &gemms.at(key);
}

Expected<Row> RowReader::readRow(const json::Object &fields) {
  Expected<Trial> trial = readTrial(fields);
  if (!trial)
    return trial.takeError();
  CompileOptions options = trial->getOptions();
  Expected<Target> target = getTarget(options);
  if (!target)
    return target.takeError();
  Expected<const GemmSpec *> gemm = getGemm(*trial);
  if (!gemm)
    return gemm.takeError();
  Expected<ScheduleAttr> given = session.parseSchedule(options.schedule);
  if (!given)
    return given.takeError();
  Schedule schedule = Schedule::get(*given, *target);
  if (schedule.getAttribute(&session.context) != *given)
    return makeInputError("the schedule does not give exactly the knobs of {0}",
                          options.arch);
  if (std::optional<Refusal> refusal = checkSchedule(**gemm, schedule))
    return makeInputError("the schedule is illegal: {0}", refusal->reason);
  return Row{*gemm, options.expectedM, schedule};
}

Expected<std::vector<Row>> RowReader::readRows(StringRef line) {
  Expected<json::Value> list = json::parse(line);
  if (!list)
    return list.takeError();
  if (!list->getAsArray())
    return makeInputError("the first line must be a list of rows");
  std::vector<Row> rows;
  for (const json::Value &each : *list->getAsArray()) {
    const json::Object *fields = each.getAsObject();
    if (!fields)
      return makeInputError("a row is not an object");
    Expected<Row> row = readRow(*fields);
    if (!row)
      return makeInputError("{0}: {1}", fields->getString("place").value_or(""),
                            toString(row.takeError()));
    rows.push_back(*row);
  }
  return rows;
}

static json::Value describe(AdjustableModel &model, ArrayRef<Row> rows) {
  json::Array constants;
  json::Array estimators;
  json::Array risks;
  for (AdjustableModel::Constant constant : model.getConstants())
    constants.push_back(constant.name);
  for (const Row &row : rows) {
    estimators.push_back(AdjustableModel::getEstimatorName(row.schedule));
    risks.push_back(estimateSpillRisk(*row.gemm, row.schedule));
  }
  return json::Object{{"constants", std::move(constants)},
                      {"estimators", std::move(estimators)},
                      {"risks", std::move(risks)}};
}

/// False at the end of the input.
static bool answerRequest(AdjustableModel &model, ArrayRef<Row> rows) {
  for (AdjustableModel::Constant constant : model.getConstants())
    std::cin.read(reinterpret_cast<char *>(constant.value), sizeof(double));
  std::vector<char> wanted(rows.size());
  if (!std::cin.read(wanted.data(), std::ssize(wanted)))
    return false;
  for (auto [row, isWanted] : zip_equal(rows, wanted)) {
    if (!isWanted)
      continue;
    double time = model.estimate(*row.gemm, row.m, row.schedule);
    outs().write(reinterpret_cast<const char *>(&time), sizeof(time));
  }
  return true;
}

int main() {
  std::ios::sync_with_stdio(false);
  ExitOnError unwrap("", 2);
  std::string line;
  std::getline(std::cin, line);
  RowReader reader;
  std::vector<Row> rows = unwrap(reader.readRows(line));
  AdjustableModel model;
  outs() << describe(model, rows) << '\n';
  do
    outs().flush();
  while (answerRequest(model, rows));
}
