/* Lists a bundle's layers, and the operands that each takes for one row. It
   needs only the runtime library. */

#include <qgemm/qgemm.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_OPERANDS = 32 };

static void check(qgemm_status status) {
  if (status != QGEMM_OK) {
    fprintf(stderr, "%s\n", qgemm_last_error());
    exit(1);
  }
}

static void print_operands(const qgemm_problem *problem) {
  qgemm_operand_info infos[MOST_OPERANDS];
  size_t count;
  check(qgemm_problem_operands(problem, 1, infos, MOST_OPERANDS, &count));
  for (const qgemm_operand_info *info = infos; info < infos + count; ++info)
    printf("  %s: %" PRId64 " x %" PRId64 " x %" PRId64 " of %s, %s\n",
           info->name, info->planes, info->rows, info->columns, info->type,
           info->layout);
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: layers BUNDLE\n");
    return 2;
  }
  qgemm_bundle *bundle;
  const char *const *names;
  size_t count;
  check(qgemm_bundle_open(argv[1], &bundle));
  check(qgemm_bundle_names(bundle, &names, &count));
  for (size_t i = 0; i < count; ++i) {
    qgemm_problem *problem;
    check(qgemm_bundle_problem(bundle, names[i], &problem));
    puts(names[i]);
    print_operands(problem);
    qgemm_problem_destroy(problem);
  }
  qgemm_bundle_close(bundle);
  return 0;
}
