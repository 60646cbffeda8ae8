//===- QThreadBase.td - The qthread dialect and its types --*- tablegen -*-===//

#ifndef QTHREAD_BASE_TD
#define QTHREAD_BASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def QThread_Dialect : Dialect {
  let name = "qthread";
  let cppNamespace = "::qgemm::qthread";
  let summary = "What one GPU thread executes";
  let description = [{
    Each op is about one PTX instruction. With `arith`, `math.fma`, `scf` and
    `vector.from_elements` and `to_elements` they form a whole kernel.

    Addresses are plain integers, `i32` for shared memory and `i64` for global
    memory, because swizzles and matrix descriptors compute on their bits. A
    shared address always belongs to the executing block; an op that reaches
    another block of the cluster takes that block's rank.

    The dialect exists beside `nvvm` because `nvvm`'s `wgmma` waits do not carry
    the registers that they guard, and because a small closed set of ops can be
    executed without a GPU.
  }];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasOperationAttrVerify = 1;
  let discardableAttrs = (ins
    "::qgemm::qthread::LaunchAttr":$launch,
    "::qgemm::qthread::ParameterAttr":$parameter);
}

class QThread_Enum<string name, string summary, list<I32EnumCase> cases>
    : I32Enum<name, summary, cases> {
  let cppNamespace = "::qgemm::qthread";
}

def QThread_Register : QThread_Enum<"Register", "a special register", [
  I32EnumCase<"ThreadId", 0, "thread_id">,
  I32EnumCase<"ClusterRank", 1, "cluster_rank">,
  I32EnumCase<"ClusterId", 2, "cluster_id">,
  I32EnumCase<"ClusterCount", 3, "cluster_count">]>;

def QThread_Scope : QThread_Enum<"Scope", "a group of threads", [
  I32EnumCase<"Warp", 0, "warp">,
  I32EnumCase<"Warpgroup", 1, "warpgroup">,
  I32EnumCase<"Block", 2, "block">,
  I32EnumCase<"Cluster", 3, "cluster">]>;

def QThread_FenceKind : QThread_Enum<"FenceKind", "what a fence orders", [
  I32EnumCase<"AsyncProxy", 0, "async_proxy">,
  I32EnumCase<"MBarrierInit", 1, "mbarrier_init">]>;

def QThread_Reduction : QThread_Enum<"Reduction", "how values are combined", [
  I32EnumCase<"Add", 0, "add">,
  I32EnumCase<"Max", 1, "max">]>;

def QThread_Function : QThread_Enum<"Function", "a special function", [
  I32EnumCase<"Exp2", 0, "exp2">,
  I32EnumCase<"Reciprocal", 1, "reciprocal">,
  I32EnumCase<"Log2", 2, "log2">,
  I32EnumCase<"Sqrt", 3, "sqrt">,
  I32EnumCase<"Rsqrt", 4, "rsqrt">]>;

def QThread_ReductionAttr : EnumAttr<QThread_Dialect, QThread_Reduction, "reduction">;
def QThread_FunctionAttr : EnumAttr<QThread_Dialect, QThread_Function, "function">;
def QThread_RegisterAttr : EnumAttr<QThread_Dialect, QThread_Register, "register">;
def QThread_ScopeAttr : EnumAttr<QThread_Dialect, QThread_Scope, "scope">;
def QThread_FenceKindAttr : EnumAttr<QThread_Dialect, QThread_FenceKind, "fence">;

def QThread_ParameterKind
    : QThread_Enum<"ParameterKind", "what a kernel parameter holds", [
  I32EnumCase<"Rows", 0, "rows">,
  I32EnumCase<"Address", 1, "address">,
  I32EnumCase<"RowStride", 2, "row_stride">,
  I32EnumCase<"PlaneStride", 3, "plane_stride">,
  I32EnumCase<"TensorMap", 4, "tensor_map">,
  I32EnumCase<"Scratch", 5, "scratch">,
  I32EnumCase<"ClippedMap", 6, "clipped_map">,
  I32EnumCase<"TailMap", 7, "tail_map">,
  I32EnumCase<"DramPace", 8, "dram_pace">,
  I32EnumCase<"Bridges", 9, "bridges">,
  I32EnumCase<"Guarded", 10, "guarded">]>;

def QThread_TensorMapType : TypeDef<QThread_Dialect, "TensorMap"> {
  let mnemonic = "tensor_map";
  let summary = "A kernel parameter that describes a matrix to the TMA unit";
  let description = [{
    The map copies boxes of `rows` x `columns` elements. In shared memory a box
    is row-major, with a swizzle that is 0, 32, 64 or 128 bytes wide.
  }];
  let parameters = (ins "int":$rows, "int":$columns, "int":$swizzle);
  let assemblyFormat = "`<` `[` $rows `,` $columns `]` `,` `swizzle` $swizzle `>`";
  let genVerifyDecl = 1;
}

def QThread_ParameterAttr : AttrDef<QThread_Dialect, "Parameter"> {
  let mnemonic = "parameter";
  let summary = "Tells the launcher what to pass for a kernel argument";
  let description = [{
    `operand` counts the buffers of the launch. Whatever the operand, `rows` is M, `scratch` an
    address, `dram_pace` the nanoseconds in which DRAM gives tiles 1 MiB of weights,
    `bridges` 1 if the next kernel may start at once, and `guarded` 1 if even constants must
    wait for the previous kernel. Strides are in bytes.
  }];
  let parameters = (ins EnumParameter<QThread_ParameterKind>:$kind,
                        "unsigned":$operand);
  let assemblyFormat = "`<` $kind `of` $operand `>`";
}

def QThread_LaunchAttr : AttrDef<QThread_Dialect, "Launch"> {
  let mnemonic = "launch";
  let summary = "Marks a function as a kernel and gives its launch shape";
  let description = [{
    `occupancy` blocks must fit on an SM, which caps the registers. A cluster's
    work item is `work_rows` x `work_columns` outputs. A `persistent` kernel
    runs with any number of clusters; another needs `splits` for each item,
    which share `scratch_bytes`. One that `overlaps` may start before the previous
    kernel has ended. One that `halves` gives each item of its last wave to two
    clusters, if it has enough of them. A `band` of items goes down M and reads the
    same weights, so a launch may put its blocks in a cluster.
  }];
  let parameters = (ins "int":$threads, "int":$shared_bytes,
                        "int":$cluster_size, "int":$occupancy, "int":$work_rows,
                        "int":$work_columns, "bool":$persistent,
                        DefaultValuedParameter<"int", "1">:$splits,
                        DefaultValuedParameter<"int", "0">:$scratch_bytes,
                        DefaultValuedParameter<"bool", "true">:$overlaps,
                        DefaultValuedParameter<"bool", "false">:$halves,
                        DefaultValuedParameter<"int", "1">:$band);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

#endif // QTHREAD_BASE_TD
