/* A linear layer with GPTQ's int4 weights, from packing to launching.

   It runs on the simulator, so that it needs neither a GPU nor CUDA. For a
   card, prepare it for device 0, and take the operands from cudaMalloc. */

#include <qgemm/qgemm.h>

#include <stdio.h>
#include <stdlib.h>

enum { M = 2, N = 32, K = 128, MOST_OPERANDS = 8 };
enum { BF16_ONE = 0x3F80, BF16_HALF = 0x3F00 };

static void check(qgemm_status status) {
  if (status != QGEMM_OK) {
    fprintf(stderr, "%s\n", qgemm_last_error());
    exit(1);
  }
}

int main(void) {
  /* As a checkpoint has them: eight codes to a word, each plus 8. */
  static uint32_t qweight[K / 8][N];
  static uint16_t scales[N];
  for (int n = 0; n < N; ++n) {
    scales[n] = BF16_HALF;
    for (int word = 0; word < K / 8; ++word)
      qweight[word][n] = 0x11111111U * (n % 16);
  }

  qgemm_problem *problem;
  const char *options[] = {"group-size=128", "out-dtype=f32", NULL};
  check(qgemm_problem_create("w4a16", N, K, options, &problem));

  /* The problem says which operands it has, and how large they are. */
  qgemm_operand_info infos[MOST_OPERANDS];
  qgemm_view views[MOST_OPERANDS];
  qgemm_buffer packed[MOST_OPERANDS];
  size_t count, packed_count = 0;
  uint16_t *a = NULL;
  float *out = NULL;
  check(qgemm_problem_operands(problem, M, infos, MOST_OPERANDS, &count));
  for (size_t i = 0; i < count; ++i) {
    qgemm_operand operand = infos[i].operand;
    void *data = malloc(infos[i].bytes);
    views[i] = (qgemm_view){.operand = operand, .data = data};
    if (operand == QGEMM_A)
      a = data;
    else if (operand == QGEMM_OUT)
      out = data;
    else
      packed[packed_count++] =
          (qgemm_buffer){operand, NULL, data, infos[i].bytes};
  }

  qgemm_buffer stored[] = {{QGEMM_B, "gptq", qweight, sizeof qweight},
                           {QGEMM_B_SCALE, "gptq", scales, sizeof scales}};
  check(qgemm_weight_pack(problem, 0, stored, 2, packed, packed_count, NULL));

  qgemm_layer *layer;
  check(qgemm_layer_prepare(problem, QGEMM_SIMULATOR, NULL, &layer));
  for (int k = 0; k < K; ++k) {
    a[k] = BF16_ONE;
    a[K + k] = BF16_HALF;
  }
  check(qgemm_layer_launch(layer, M, 0, views, count, 0, NULL));
  for (int m = 0; m < M; ++m)
    printf("row %d: %g %g ... %g\n", m, out[m * N], out[m * N + 1],
           out[m * N + N - 1]);

  qgemm_layer_destroy(layer);
  qgemm_problem_destroy(problem);
  for (size_t i = 0; i < count; ++i)
    free(views[i].data);
  return 0;
}
