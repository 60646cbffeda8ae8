//===- QGemmRouting.td - From tokens to experts and back ---*- tablegen -*-===//
//
// Part of QGemmOps.td.
//
//===----------------------------------------------------------------------===//

def QGemm_RouterWeights : Arg<Optional<2DTensorOf<QGemm_Floats>>, "[T, k]">;

def QGemm_RouteOp : QGemm_Op<"route"> {
  let summary = "Sorts the slots of T tokens by their experts";
  let description = [{
    Slot `t * k + j` is token `t`'s choice `j`, and k is at most 64. If it has an expert, it gets one of T x k rows. Each
    expert's rows follow the last one's, in an order that depends only on the operands.

    | Result | |
    | --- | --- |
    | `counts` [E] | Each expert's rows: the `live_rows` of the ops that follow |
    | `places` [T, k] | Each slot's row |
    | `tokens` [T, k], if asked for | Each row's token, in row-major order: the `row_tokens` of a `matmul` |

    An `expert_map` gives each id's expert. A slot whose id or expert is -1 is skipped, and has the place
    -1. One whose id or expert is otherwise out of range has -2.

    ```mlir
    %counts, %places = qgemm.route %ids : tensor<?x8xi32> -> tensor<128xi32>, tensor<?x8xi32>
    ```
  }];
  let arguments = (ins Arg<2DTensorOf<[I32, I64]>, "[T, k]">:$ids,
                       Optional<1DTensorOf<[I32]>>:$expertMap);
  let results = (outs 1DTensorOf<[I32]>:$counts, 2DTensorOf<[I32]>:$places,
                      Optional<2DTensorOf<[I32]>>:$tokens);
  let assemblyFormat = [{
    $ids (`expert_map` $expertMap^ `:` type($expertMap))? attr-dict
    `:` type($ids) `->` type($counts) `,` type($places) (`,` type($tokens)^)?
  }];
  let extraClassDeclaration = [{
    static constexpr int skipped = -1;
    static constexpr int outOfRange = -2;

    int getTopK() { return static_cast<int>(getColumns(getIds())); }
  }];
  let hasVerifier = 1;
}

def QGemm_DispatchOp : QGemm_Op<"dispatch", [AttrSizedOperandSegments]> {
  let summary = "Copies each token to the rows of its slots";
  let description = [{
    `result[places[t, j]] = weights[t, j] * input[t]`, rounded once.

    A place that is out of range names no row. The others must name each live row once, as those of a
    `route` do.

    ```mlir
    %rows = qgemm.dispatch %x by %places live_rows %counts : tensor<128xi32>
              : tensor<?x2048xbf16>, tensor<?x8xi32> -> tensor<?x2048xbf16>
    ```
  }];
  let arguments = (ins Arg<2DTensorOf<QGemm_Floats>, "[T, H]">:$input,
                       Arg<2DTensorOf<[I32]>, "[T, k]">:$places,
                       QGemm_RouterWeights:$weights, QGemm_LiveRows:$liveRows);
  let results = (outs Res<2DTensorOf<QGemm_Floats>, "[T x k, H]">:$result);
  let assemblyFormat = [{
    $input `by` $places (`weights` $weights^ `:` type($weights))?
    (`live_rows` $liveRows^ `:` type($liveRows))? attr-dict
    `:` type($input) `,` type($places) `->` type($result)
  }];
  let extraClassDeclaration = [{
    int getTopK() { return static_cast<int>(getColumns(getPlaces())); }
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
