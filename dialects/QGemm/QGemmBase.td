//===- QGemmBase.td - The qgemm dialect and its attributes -*- tablegen -*-===//

#ifndef QGEMM_BASE_TD
#define QGEMM_BASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def QGemm_Dialect : Dialect {
  let name = "qgemm";
  let cppNamespace = "::qgemm";
  let summary = "Quantized GEMMs of whole tensors, and what lies between them";
  let description = [{
    A function says which real matrices its codes stand for, and multiplies
    them. The compiler derives where each scale is applied; no dequantised
    matrix is ever stored. A function of several ops becomes several kernels, fused where
    that changes no rounding.

    A tensor with a third, leading side is a stack of matrices, one for each expert.

    ```mlir
    func.func @linear(%a: tensor<?x512xf8E4M3FN>, %a_scale: tensor<?x4xf32>,
                      %b: tensor<256x512xf8E4M3FN>, %b_scale: tensor<2x4xf32>)
        -> tensor<?x256xbf16> {
      %x = qgemm.dequantize %a : tensor<?x512xf8E4M3FN>
             scale %a_scale : tensor<?x4xf32> per <1 x 128>
      %w = qgemm.dequantize %b : tensor<256x512xf8E4M3FN>
             scale %b_scale : tensor<2x4xf32> per <128 x 128>
      %y = qgemm.matmul %x, %w
             : tensor<?x512xf32>, tensor<256x512xf32> -> tensor<?x256xbf16>
      return %y : tensor<?x256xbf16>
    }
    ```

    Two attributes describe an argument's memory:

    - `qgemm.alignment = 16`, also on a result: this many bytes divide its
      address and its strides. By default, codes and the result are as
      aligned as their packed rows, up to 16 bytes; column-major scales of
      single activation rows are aligned to 16 bytes; the rest to one element.
    - `qgemm.constant`: no kernel that may still be running writes it. When the
      weights, their scales and the bias all have it, they are loaded while the
      previous kernel finishes.
  }];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  let extraClassDeclaration = [{
    static constexpr ::llvm::StringLiteral alignmentName = "qgemm.alignment";
    static constexpr ::llvm::StringLiteral constantName = "qgemm.constant";
    /// On a kernel, the schedule that its remaining passes apply.
    static constexpr ::llvm::StringLiteral scheduleName = "qgemm.schedule";
    /// On a function, the architecture that passes compile it for.
    static constexpr ::llvm::StringLiteral architectureName = "qgemm.arch";
  }];
}

def QGemm_NF4 : TypeDef<QGemm_Dialect, "NF4"> {
  let mnemonic = "nf4";
  let summary = "4-bit normal float";
  let description = [{ An index into QLoRA's table of 16 values from -1 to 1. }];
}

def QGemm_BlockAttr : AttrDef<QGemm_Dialect, "Block"> {
  let mnemonic = "block";
  let summary = "Which elements of a matrix share a scale or a zero point";
  let description = [{
    | Example | One value for each |
    | --- | --- |
    | `<all x all>` | tensor |
    | `<1 x all>` | row: a token or a channel |
    | `<1 x 128>` | 128 columns of a row; the last block may be short |
    | `<128 x 128, origin = [64, 0]>` | square, in a shard that begins 64 rows into its first |
    | `<1 x 128, column_major>` | as `<1 x 128>`, stored [column block, row block] |
  }];
  let parameters = (ins "::qgemm::Blocking":$blocking);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def QGemm_Multicast : I32Enum<"Multicast", "the operand that a pair shares", [
    I32EnumCase<"None", 0, "none">,
    I32EnumCase<"A", 1, "a">,
    I32EnumCase<"B", 2, "b">]> {
  let cppNamespace = "::qgemm";
}

def QGemm_RecipeAttr : I32EnumAttr<"RecipeName", "how a value is scaled", [
    I32EnumAttrCase<"InverseScale", 0, "inverse_scale">,
    I32EnumAttrCase<"InverseAmax", 1, "inverse_amax">,
    I32EnumAttrCase<"Ratio", 2, "ratio">,
    I32EnumAttrCase<"Divide", 3, "divide">]> {
  let cppNamespace = "::qgemm";
}

class QGemm_Knob<string type, string summary>
    : OptionalParameter<"std::optional<" # type # ">", summary> {
  let parser = "::mlir::FieldParser<" # type # ">::parse($_parser)";
  let cppStorageType = "std::optional<" # type # ">";
  let printer = "$_printer << *$_self";
}

def QGemm_ScheduleAttr : AttrDef<QGemm_Dialect, "Schedule"> {
  let mnemonic = "schedule";
  let summary = "How a GEMM is mapped to the GPU";
  let description = [{
    The cost model fills in whatever is left out. A schedule that cannot run is
    refused with the reason.

    ```mlir
    #qgemm.schedule<tile = [256, 128, 128], stages = 3, multicast = b>
    ```
  }];
  let parameters = (ins
    OptionalParameter<"::mlir::DenseI32ArrayAttr",
                      "a block's tile, [M, N, K]">:$tile,
    OptionalParameter<"::mlir::BoolAttr",
                      "N, not M, takes the tensor cores' 64-row side">:$swap,
    QGemm_Knob<"int", "warpgroups that multiply, sharing the 64-row side">:$warpgroups,
    QGemm_Knob<"int", "tiles of K in flight">:$stages,
    QGemm_Knob<"int", "K summed between promotions to FP32; 0 in fast mode">:$promote,
    QGemm_Knob<"int", "partial sums in flight; more hide the promotion">:$partials,
    QGemm_Knob<"int", "blocks that share a tile's K">:$split_k,
    QGemm_Knob<"int", "sets of `warpgroups` in a block that share its K">:$teams,
    QGemm_Knob<"::qgemm::Multicast",
               "`a` or `b`: a pair of blocks loads that tile once; or `none`">:$multicast,
    QGemm_Knob<"int", "tiles of M that sweep N together, for L2">:$band,
    QGemm_Knob<"int", "blocks that fit an SM; 2 lets launches overlap">:$occupancy,
    QGemm_Knob<"int", "a warp's buffers for wide stores; 0 stores directly">:$store_buffers,
    OptionalParameter<"::mlir::BoolAttr",
                      "weights leave L2 first, being read once">:$stream,
    OptionalParameter<"::mlir::BoolAttr",
                      "if false, each warp multiplies by `mma.sync`">:$wgmma,
    OptionalParameter<"::mlir::BoolAttr",
                      "the next launch starts only after this one's last load">:$defer_next);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

#endif // QGEMM_BASE_TD
