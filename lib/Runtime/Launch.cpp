//===- Launch.cpp - A launch, whatever device runs it ---------------------===//

#include "qgemm/Runtime/Launch.h"

#include <limits>
#include <string>

using namespace qgemm;
using std::to_string;

static constexpr int tmaAlignment = 16;
static constexpr int64_t tmaStrideLimit = int64_t{1} << 40;

static int64_t divideUp(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

static Status checkExtent(const std::string &name, int64_t extent,
                          int64_t least) {
  if (extent >= least && extent <= maxExtent)
    return {};
  return refuse(name + " is " + to_string(extent) + ", but must be from " +
                to_string(least) + " to " + to_string(maxExtent));
}

Status qgemm::checkSizes(int64_t m, int64_t n, int64_t k) {
  for (const Status &status :
       {checkExtent("M", m, 0), checkExtent("N", n, 1), checkExtent("K", k, 1)})
    if (status.failed())
      return status;
  if (m * n > maxOutputElements)
    return refuse("M x N is " + to_string(m * n) +
                  ", but the output may have at most " +
                  to_string(maxOutputElements) + " elements");
  return {};
}

/// Returns `view`, with a stride that suits any kernel if there is one row.
static Result<OperandView> checkView(const Problem &problem, Operand operand,
                                     int64_t m, OperandView view) {
  auto refuseOperand = [&](const std::string &reason) {
    return refuse("operand '" + std::string(getName(operand)) + "' " + reason);
  };
  int alignment = problem.getAlignment(operand);
  auto refuseAlignment = [&](const std::string &found) {
    return refuseOperand(found + ", but the kernel was compiled for " +
                         to_string(alignment) + "-byte alignment");
  };

  if (view.address == 0)
    return refuseOperand("has a null address");
  if (uint64_t excess = view.address % alignment)
    return refuseAlignment("has an address that is " + to_string(excess) +
                           " past a multiple of " + to_string(alignment));

  Storage storage = problem.getStorage(operand, m);
  int64_t rowBytes = storage.columns * getByteWidth(storage.type);
  if (storage.rows == 1)
    return OperandView{view.address,
                       divideUp(rowBytes, tmaAlignment) * tmaAlignment};

  auto describeStride = [&] {
    return "has a row stride of " + to_string(view.rowStride) + " bytes";
  };
  if (view.rowStride < rowBytes)
    return refuseOperand(describeStride() + ", but a row takes " +
                         to_string(rowBytes));
  if (view.rowStride >= tmaStrideLimit ||
      view.rowStride > std::numeric_limits<int64_t>::max() / storage.rows)
    return refuseOperand(describeStride() +
                         ", but strides end at 2^40 and operands at 2^63");
  if (view.rowStride % alignment != 0)
    return refuseAlignment(describeStride());
  return view;
}

static ParameterValue getValue(const KernelParameter &parameter,
                               const Problem &problem,
                               const LaunchArguments &arguments) {
  const OperandView &view = arguments[parameter.operand];
  switch (parameter.kind) {
  case KernelParameter::Kind::Rows:
    return static_cast<int32_t>(arguments.m);
  case KernelParameter::Kind::Address:
    return static_cast<int64_t>(view.address);
  case KernelParameter::Kind::RowStride:
    return view.rowStride;
  case KernelParameter::Kind::PlaneStride:
    return view.planeStride;
  case KernelParameter::Kind::TensorMap:
    break;
  }
  Storage storage = problem.getStorage(parameter.operand, arguments.m);
  return TensorMap{.address = view.address,
                   .elementBytes = getByteWidth(storage.type),
                   .rows = storage.rows,
                   .columns = storage.columns,
                   .rowStride = view.rowStride,
                   .boxRows = parameter.boxRows,
                   .boxColumns = parameter.boxColumns,
                   .swizzle = parameter.swizzle};
}

Result<Launch> qgemm::describeLaunch(const KernelInfo &kernel,
                                     const LaunchArguments &arguments,
                                     int residentClusters) {
  assert(residentClusters > 0 && "the kernel does not fit the device");
  const Problem &problem = kernel.problem;
  int64_t m = arguments.m;
  if (Status status = checkSizes(m, problem.n, problem.k); status.failed())
    return status.getFailure();
  if (m == 0)
    return Launch{};

  LaunchArguments checked{.m = m};
  for (Operand operand : problem.getOperands()) {
    Result<OperandView> view =
        checkView(problem, operand, m, arguments[operand]);
    if (view.failed())
      return view.getFailure();
    checked[operand] = *view;
  }

  int64_t items =
      divideUp(m, kernel.workRows) * divideUp(problem.n, kernel.workColumns);
  if (items * kernel.clusterSize > std::numeric_limits<int32_t>::max())
    return refuse("the schedule cuts the output into " + to_string(items) +
                  " work items, more than a grid can index");
  // The fewest clusters that need no extra wave: idle SMs leave power and L2
  // bandwidth to the rest.
  int64_t waves = kernel.persistent ? divideUp(items, residentClusters) : 1;

  Launch launch;
  launch.blocks =
      static_cast<int32_t>(divideUp(items, waves) * kernel.clusterSize);
  launch.parameters.reserve(kernel.parameters.size());
  for (const KernelParameter &parameter : kernel.parameters)
    launch.parameters.push_back(getValue(parameter, problem, checked));
  return launch;
}
