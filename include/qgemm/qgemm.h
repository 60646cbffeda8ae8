/*===- qgemm.h - Quantized matrix multiplication ------------------*- C -*-===*\
|*
|* Describe a problem, pack its weight, prepare a layer, and launch that at any
|* M. docs/c-api.md is the manual.
|*
|* libqgemm has every function. libqgemm-runtime has no compiler, takes its
|* layers from bundles, and lacks the functions marked "Compiler".
|*
|* A handle never changes, so any number of threads may use it at once. Each is
|* independent of the one that it was made from. Destroying null does nothing.
|*
\*===----------------------------------------------------------------------===*/

#ifndef QGEMM_QGEMM_H
#define QGEMM_QGEMM_H

/* NOLINTBEGIN(modernize-*, performance-enum-size, readability-*): this is C. */

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/*===--- Status -----------------------------------------------------------===*/

typedef int32_t qgemm_status;
enum {
  QGEMM_OK = 0,
  /** The input was good, but the driver, a kernel or the host failed. */
  QGEMM_FAILED = 1,
  /** The call was refused, and wrote to no buffer. */
  QGEMM_BAD_INPUT = 2,
  /** There is no kernel for this problem on this architecture. */
  QGEMM_UNSUPPORTED = 3
};

/** Why this thread's last failed call failed. It lasts until the next one. */
const char *qgemm_last_error(void);

/** The library's version, as in "0.1.0". */
const char *qgemm_version(void);

/*===--- Problems ---------------------------------------------------------===*/

/** A function of the `qgemm` dialect, at any M: a GEMM and its epilogue, a
   norm, a quantiser, or any number of these. */
typedef struct qgemm_problem qgemm_problem;

/** Compiler. The problem of a scheme such as "w4a16", with a weight of N x K.
    Without a GEMM, K is the width of the input and N is ignored.

    `options` is null, or a list that ends in null. Each is a flag of the tools
    without its dashes, as in {"group-size=64", "bias", NULL}. */
qgemm_status qgemm_problem_create(const char *scheme, int64_t n, int64_t k,
                                  const char *const *options,
                                  qgemm_problem **problem);

/** Compiler. A whole MoE layer, from M tokens and their `top_k` ids to the
    summed output. `gate_up` and `down` are GEMMs with experts and no epilogue.
    The layer takes their packed weights, as "b" and "b.1", and quantises
    activations as they need. docs/moe.md has the options and the operands. */
qgemm_status qgemm_problem_create_moe(const qgemm_problem *gate_up,
                                      const qgemm_problem *down, int64_t top_k,
                                      const char *const *options,
                                      qgemm_problem **problem);

/** Compiler. The problem that `text` writes in the `qgemm` dialect. It takes
    those options that need no scheme, such as "transposed". All but "align"
    are for its only GEMM, and sort its arguments by operand. */
qgemm_status qgemm_problem_parse(const char *text, const char *const *options,
                                 qgemm_problem **problem);

/** Compiler. `problem`, and then the function `text`, whose first `count`
    arguments are the problem's first results. With masked experts, they also
    share their live rows.

    The arguments are the problem's and then the text's others. The results are
    the text's and then the problem's others. */
qgemm_status qgemm_problem_append(const qgemm_problem *problem,
                                  const char *text, size_t count,
                                  qgemm_problem **joined);

/** Compiler. The problem in that dialect. The text lasts as long as it does. */
qgemm_status qgemm_problem_text(const qgemm_problem *problem,
                                const char **text);

/** Compiler. `QGEMM_UNSUPPORTED`, with the reason, unless the problem has
    kernels for an architecture such as "sm_90a". It needs no GPU. */
qgemm_status qgemm_problem_check(const qgemm_problem *problem,
                                 const char *arch);

void qgemm_problem_destroy(qgemm_problem *problem);

/*===--- Operands ---------------------------------------------------------===*/

/** out[m, n] = sum over k of A[m, k] * B[n, k], plus bias[n], where a value is
    ((code - zero) * scale + offset) * outer_scale. */
typedef int32_t qgemm_operand;
enum {
  QGEMM_A = 0,
  QGEMM_A_SCALE = 1,
  QGEMM_A_OUTER_SCALE = 2,
  QGEMM_A_ZERO = 3,
  QGEMM_A_SUMS = 4,
  /* The weight: from here to QGEMM_B_GROUP_INDEX. */
  QGEMM_B = 5,
  QGEMM_B_SCALE = 6,
  QGEMM_B_OUTER_SCALE = 7,
  QGEMM_B_ZERO = 8,
  QGEMM_B_OFFSET = 9,
  QGEMM_B_SUMS = 10,
  QGEMM_B_GROUP_INDEX = 11,
  QGEMM_BIAS = 12,
  /** Each expert's count of live rows, or each row's expert. */
  QGEMM_GROUPS = 13,
  /** A quantiser's static or global scale; if asymmetric, then its zero. */
  QGEMM_GIVEN_SCALE = 14,
  /** See `qgemm_layer_workspace_size`. No problem lists it. */
  QGEMM_WORKSPACE = 15,
  QGEMM_OUT = 16,
  QGEMM_OUT_SCALE = 17,
  QGEMM_OUT_SUMS = 18,
  /** Any other input of an epilogue or a norm. */
  QGEMM_IN = 19,
  /** An MoE layer's top-k ids, their weights, and each id's local expert. */
  QGEMM_IDS = 20,
  QGEMM_ROUTER_WEIGHTS = 21,
  QGEMM_EXPERT_MAP = 22,
  /** An asymmetric quantiser's zero points. */
  QGEMM_OUT_ZERO = 23,
  /** Added for each further operand of a kind: `QGEMM_IN + QGEMM_NEXT` is
      "in.1". The weight of a function's second GEMM is "b.1", and so on. */
  QGEMM_NEXT = 32
};

/** An operand: `planes` row-major matrices, one for each expert that has one.
    The strings last as long as the library. */
typedef struct qgemm_operand_info {
  qgemm_operand operand;
  /** Bytes that must divide the address and the strides. */
  int32_t alignment;
  /** "a", "b_scale", "out" and so on. */
  const char *name;
  /** "bf16", "e4m3", "s8", "i32" and so on. Narrower ones, such as "s3",
      "e2m1" and "nf4", have a byte each, and lie in its low bits. */
  const char *type;
  /** "plain"; or for a packed weight, a name such as "fragment16-v1". The
      counts of ragged experts have "ragged". */
  const char *layout;
  int64_t planes;
  int64_t rows;
  int64_t columns;
  /** In bytes: the smallest strides, and a buffer that has them. */
  int64_t plane_stride;
  int64_t row_stride;
  int64_t bytes;
  /** For a GEMM's scale, zero or offset: the rows and columns of codes that
      share an element, or 0 for all, and how far into their first block the
      codes begin. Otherwise 0. */
  int64_t block_rows;
  int64_t block_columns;
  int64_t row_origin;
  int64_t column_origin;
} qgemm_operand_info;

/** The operands as a launch of `m` rows takes them. Writes the first `capacity`
    of them to `operands`, and how many there are to `count`. */
qgemm_status qgemm_problem_operands(const qgemm_problem *problem, int64_t m,
                                    qgemm_operand_info *operands,
                                    size_t capacity, size_t *count);

/** Likewise the operands of one expert's weights, in the layout "plain". */
qgemm_status qgemm_problem_plain_weight(const qgemm_problem *problem,
                                        qgemm_operand_info *operands,
                                        size_t capacity, size_t *count);

/** The operand of each of the function's arguments, and then of each of its
    results. The list lasts as long as the problem. */
qgemm_status qgemm_problem_arguments(const qgemm_problem *problem,
                                     const qgemm_operand **operands,
                                     size_t *arguments, size_t *results);

/*===--- Weights ----------------------------------------------------------===*/

/** One operand of a weight, with the smallest strides. */
typedef struct qgemm_buffer {
  qgemm_operand operand;
  /** How the bytes are ordered: "plain", a packed layout, or another library's,
      such as "gptq". In a target it may be null. */
  const char *layout;
  void *data;
  size_t bytes;
} qgemm_buffer;

/** Converts the weight of one expert, or with `expert` 0 the only one, to what
    launches take. `sources` are in host memory, are only read, and hold that
    expert and no more. `targets` have room for all experts. Their operands say
    which GEMM is meant.

    Targets may be on a card, and in use. They are then written after the work
    on `stream`, and the call waits for that. So any later launch or replay of a
    graph sees the new weight. */
qgemm_status qgemm_weight_pack(const qgemm_problem *problem, int64_t expert,
                               const qgemm_buffer *sources, size_t source_count,
                               const qgemm_buffer *targets, size_t target_count,
                               void *stream);

/** For a caller that moves the codes itself, as on a card. In `layout`, the
    code in row r and column c of an expert begins at the bit
    `rows[r] + columns[c]`, counted little-endian. Neither is negative.
    Its bits XOR `*flip` are those that kernels take. The tables have N and K
    entries, and every other bit of a packed weight is zero.

    The answer is `QGEMM_UNSUPPORTED` if packing does more than move the codes.
    Otherwise `qgemm_weight_pack` does the rest when both of its lists leave
    `QGEMM_B` out. It then refuses scales that some codes would overflow. */
qgemm_status qgemm_weight_locate(const qgemm_problem *problem,
                                 const char *layout, int64_t *rows,
                                 int64_t *columns, int32_t *flip);

/** The inverse of packing, to the layout "plain", all in host memory. `sources`
   hold all experts, and `targets` one. */
qgemm_status qgemm_weight_unpack(const qgemm_problem *problem, int64_t expert,
                                 const qgemm_buffer *sources,
                                 size_t source_count,
                                 const qgemm_buffer *targets,
                                 size_t target_count);

/*===--- Layers -----------------------------------------------------------===*/

/** A problem's kernels for every M, ready to launch. It holds no weight. */
typedef struct qgemm_layer qgemm_layer;

/** A device is a card's CUDA ordinal, or one of these. */
enum {
  /** Runs on host memory, slowly, and has finished when a launch returns. */
  QGEMM_SIMULATOR = -1,
  /** Every visible card. */
  QGEMM_ALL_GPUS = -2
};

/** Compiler. Compiles the kernels, or finds them in the cache, and loads them.
    The options are "tuning-file=PATH", "schedule=KNOBS" and "arch=NAME". */
qgemm_status qgemm_layer_prepare(const qgemm_problem *problem, int32_t device,
                                 const char *const *options,
                                 qgemm_layer **layer);

/** The bytes of `QGEMM_WORKSPACE` that suffice for up to `m` rows; often zero.
    The caller aligns it to 16 bytes and zeroes it once. It then belongs to one
    stream, whose layers may all share it. It holds what a layer's kernels
    leave for each other. */
qgemm_status qgemm_layer_workspace_size(const qgemm_layer *layer, int64_t m,
                                        size_t *bytes);

/** How many of the workspace's first bytes those launches need to find zero.
    Often none, so one that is allocated for each launch needs no memset. */
qgemm_status qgemm_layer_zeroed_size(const qgemm_layer *layer, int64_t m,
                                     size_t *bytes);

/** Where an operand lies. A stride is in bytes, and 0 means the smallest. */
typedef struct qgemm_view {
  qgemm_operand operand;
  void *data;
  int64_t plane_stride;
  int64_t row_stride;
} qgemm_view;

enum {
  /** The kernel may start, and read its weight and bias, while the one before
      it on the stream still runs. That one must not write them. */
  QGEMM_LAUNCH_DEPENDENT = 1,
  /** Likewise, and the next launch may start as early. So a kernel that this
      one may overlap must not write that launch's weight and bias either. */
  QGEMM_LAUNCH_BRIDGING = 2,
  /** Overrides those, and is safe whatever writes the weight. It bridges where
      a graph under capture shows that nothing does. Elsewhere the kernel starts
      early, but waits before it reads. */
  QGEMM_LAUNCH_AUTO = 4
};

/** Queues the layer on `stream`, a `cudaStream_t` of the card that holds the
    operands, in that stream's context. Never compiles, allocates on the card or
    waits.

    With masked experts, `expected_m` is the typical count of live rows, or 0
    for `m`. It chooses the kernel, and any gives a correct result. */
qgemm_status qgemm_layer_launch(const qgemm_layer *layer, int64_t m,
                                int64_t expected_m, const qgemm_view *views,
                                size_t view_count, uint32_t flags,
                                void *stream);

/** Its launches must have finished, and no graph with one may run again. */
void qgemm_layer_destroy(qgemm_layer *layer);

/*===--- Bundles ----------------------------------------------------------===*/

/** Named layers, compiled ahead of time by `qgemm-compile --emit bundle`. */
typedef struct qgemm_bundle qgemm_bundle;

qgemm_status qgemm_bundle_open(const char *path, qgemm_bundle **bundle);

/** The layers' names. They last as long as the bundle. */
qgemm_status qgemm_bundle_names(const qgemm_bundle *bundle,
                                const char *const **names, size_t *count);

qgemm_status qgemm_bundle_problem(const qgemm_bundle *bundle, const char *name,
                                  qgemm_problem **problem);

/** Loads a layer on a card, or on all. Layers of one problem share kernels. */
qgemm_status qgemm_bundle_layer(const qgemm_bundle *bundle, const char *name,
                                int32_t device, qgemm_layer **layer);

void qgemm_bundle_close(qgemm_bundle *bundle);

/*===--- Checkpoints ------------------------------------------------------===*/

/** Compiler, as are all of its functions. A model's folder, with its files
    mapped. docs/checkpoints.md has the formats. */
typedef struct qgemm_checkpoint qgemm_checkpoint;

qgemm_status qgemm_checkpoint_open(const char *folder,
                                   qgemm_checkpoint **checkpoint);

enum {
  QGEMM_ALL_LAYERS = 0,
  QGEMM_QUANTIZED_LAYERS = 1,
  QGEMM_ALL_TENSORS = 2,
  /** Of experts, whether they are stored together or one by one. */
  QGEMM_STACKS = 3
};

/** Their names, supported or not. They last as long as it does. */
qgemm_status qgemm_checkpoint_names(const qgemm_checkpoint *checkpoint,
                                    int32_t which, const char *const **names,
                                    size_t *count);

/** A layer's GEMM, with `options` such as "weight-only" and "shard=k:0/2".
    With "arch=NAME", activations stay in 16 bits if that has no FP8. `name`
    may be a stack's, or join layers, as in "mlp.gate_proj+up_proj".

    `quantizer` gets null, or the problem whose outputs are the GEMM's A and
    its scale, and any zero. If that scale is static, `scale` gets it, and
   otherwise 0. It is the quantiser's `QGEMM_GIVEN_SCALE`, and for FP8
   `QGEMM_A_SCALE` too. */
qgemm_status qgemm_checkpoint_problem(const qgemm_checkpoint *checkpoint,
                                      const char *name,
                                      const char *const *options,
                                      qgemm_problem **product,
                                      qgemm_problem **quantizer, float *scale);

/** What becomes of a layer's input. */
typedef struct qgemm_activations {
  /** The static scale, or 0. */
  float scale;
  /** 1 if they have a zero point, and then the static one, or 0. */
  int32_t asymmetric;
  int32_t zero;
  /** Why they stay in 16 bits although the config quantises them, or "". It
      lasts as long as the checkpoint. */
  const char *note;
} qgemm_activations;

qgemm_status qgemm_checkpoint_activations(const qgemm_checkpoint *checkpoint,
                                          const char *name,
                                          const char *const *options,
                                          qgemm_activations *activations);

/** As `qgemm_weight_pack`, but for all experts, and `QGEMM_BIAS` too if there
    is one. `product` is the one that will be launched, such as a bundle's. It
    is refused unless its weight is like the layer's with those `options`. */
qgemm_status qgemm_checkpoint_pack(const qgemm_checkpoint *checkpoint,
                                   const char *name, const char *const *options,
                                   const qgemm_problem *product,
                                   const qgemm_buffer *targets,
                                   size_t target_count, void *stream);

/** A tensor as it is stored. All of it lasts as long as the checkpoint. */
typedef struct qgemm_tensor {
  /** As safetensors spells it: "BF16", "F32" and so on. */
  const char *dtype;
  const int64_t *shape;
  size_t rank;
  /** Not aligned. */
  const void *data;
  size_t bytes;
} qgemm_tensor;

/** Any tensor of the model, such as the weight of a norm. */
qgemm_status qgemm_checkpoint_tensor(const qgemm_checkpoint *checkpoint,
                                     const char *name, qgemm_tensor *tensor);

/** The path of the file that holds a tensor, for another library to read. */
qgemm_status qgemm_checkpoint_file(const qgemm_checkpoint *checkpoint,
                                   const char *name, const char **path);

void qgemm_checkpoint_close(qgemm_checkpoint *checkpoint);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, performance-enum-size, readability-*) */

#endif /* QGEMM_QGEMM_H */
