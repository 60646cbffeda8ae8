//===- QGemmRouting.td - From tokens to experts and back ---*- tablegen -*-===//
//
// Part of QGemmOps.td.
//
//===----------------------------------------------------------------------===//

def QGemm_RouterWeights : Arg<Optional<2DTensorOf<QGemm_Floats>>, "[T, k]">;

def QGemm_RouteOp : QGemm_Op<"route"> {
  let summary = "Sorts the slots of T tokens by their experts";
  let description = [{
    Slot `t * k + j` is token `t`'s choice `j`, and k is at most 64. It gets one of T x k rows. Each
    expert's rows follow the last one's, in an order that depends only on the operands.

    | Result | |
    | --- | --- |
    | `counts` [E] | Each expert's rows: the `live_rows` of the ops that follow |
    | `slots` [T x k] | Each row's slot |
    | `places` [T, k] | Each slot's row |

    An `expert_map` gives each id's expert. A slot whose id or expert is -1 is skipped, and has the place
    -1. One whose id or expert is otherwise out of range has -2. The rows of both come after all that are live.

    ```mlir
    %counts, %slots, %places = qgemm.route %ids
        : tensor<?x8xi32> -> tensor<128xi32>, tensor<?xi32>, tensor<?x8xi32>
    ```
  }];
  let arguments = (ins Arg<2DTensorOf<[I32, I64]>, "[T, k]">:$ids,
                       Optional<1DTensorOf<[I32]>>:$expertMap);
  let results = (outs 1DTensorOf<[I32]>:$counts, 1DTensorOf<[I32]>:$slots,
                      2DTensorOf<[I32]>:$places);
  let assemblyFormat = [{
    $ids (`expert_map` $expertMap^ `:` type($expertMap))? attr-dict
    `:` type($ids) `->` type($counts) `,` type($slots) `,` type($places)
  }];
  let extraClassDeclaration = [{
    static constexpr int skipped = -1;
    static constexpr int outOfRange = -2;

    int getTopK() { return static_cast<int>(getColumns(getIds())); }
  }];
  let hasVerifier = 1;
}

def QGemm_DispatchOp : QGemm_Op<"dispatch", [AttrSizedOperandSegments]> {
  let summary = "Gathers the token of each sorted row";
  let description = [{
    `result[r] = input[slots[r] / top_k]`, times the slot's weight if there are `weights`, rounded
    once. A slot that is out of range gives NaN.

    ```mlir
    %rows = qgemm.dispatch %x by %slots top_k 8 live_rows %counts : tensor<128xi32>
              : tensor<?x2048xbf16>, tensor<?xi32> -> tensor<?x2048xbf16>
    ```
  }];
  let arguments = (ins Arg<2DTensorOf<QGemm_Floats>, "[T, H]">:$input,
                       Arg<1DTensorOf<[I32]>, "[T x k]">:$slots,
                       QGemm_RouterWeights:$weights, QGemm_LiveRows:$liveRows, I32Attr:$topK);
  let results = (outs Res<2DTensorOf<QGemm_Floats>, "[T x k, H]">:$result);
  let assemblyFormat = [{
    $input `by` $slots `top_k` $topK (`weights` $weights^ `:` type($weights))?
    (`live_rows` $liveRows^ `:` type($liveRows))? attr-dict
    `:` type($input) `,` type($slots) `->` type($result)
  }];
  let hasVerifier = 1;
}

def QGemm_CombineOp : QGemm_Op<"combine"> {
  let summary = "Adds up the rows of each token's slots";
  let description = [{
    `result[t] = sum over j of weights[t, j] * input[places[t, j]]`

    The sum is in FP32, by one FMA for each `j` in turn, and is rounded once. A place of -1 adds
    nothing, whatever its weight. Any other that is out of range makes the token NaN.
    If `unsummed`, the result has each term as a row of its own, `t * k + j`.

    ```mlir
    %out = qgemm.combine %y by %places weights %w : tensor<?x8xf32>
             : tensor<?x2048xbf16>, tensor<?x8xi32> -> tensor<?x2048xbf16>
    ```
  }];
  let arguments = (ins Arg<2DTensorOf<QGemm_Floats>, "[T x k, H]">:$input,
                       Arg<2DTensorOf<[I32]>, "[T, k]">:$places,
                       QGemm_RouterWeights:$weights, UnitAttr:$unsummed);
  let results = (outs Res<2DTensorOf<QGemm_Floats>, "[T, H], or [T x k, H]">:$result);
  let assemblyFormat = [{
    $input `by` $places (`weights` $weights^ `:` type($weights))? (`unsummed` $unsummed^)?
    attr-dict `:` type($input) `,` type($places) `->` type($result)
  }];
  let extraClassDeclaration = [{
    int getTopK() { return static_cast<int>(getColumns(getPlaces())); }
  }];
  let hasVerifier = 1;
}
